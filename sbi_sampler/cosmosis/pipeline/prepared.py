"""Files that a module needs from whole runs of the modules before it.

`cosmosis-sbi prepare` writes them ahead of a run. Failing that, the first process to need one
writes it while the others wait, so a pipeline always runs with one command.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.runtime.pipeline import LikelihoodPipeline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import run_folder_of
from sbi_sampler.core.seeds import global_state_kept
from sbi_sampler.core.storage.files import lock, replacing
from sbi_sampler.cosmosis.pipeline.fingerprint import fingerprint, sources_now, without_outputs
from sbi_sampler.cosmosis.pipeline.home import home_of
from sbi_sampler.execution.blinding import say
from sbi_sampler.runs.fingerprint import Fingerprint, changes

FORMAT_VERSION = 1


class PlaceInPipeline:
    """The pipeline that is being set up, and the module's place in it."""

    def __init__(self) -> None:
        if not LikelihoodPipeline.pipeline_being_set_up:
            raise SbiError("This module must be set up as part of a CosmoSIS pipeline.")
        self.pipeline = LikelihoodPipeline.pipeline_being_set_up[-1]
        self.name = LikelihoodPipeline.module_being_set_up[-1]
        self.home = home_of(self.pipeline.options)
        # A module can be listed twice. It gets its `data` once it is set up.
        self.index = [hasattr(module, "data") for module in self.pipeline.modules].index(False)

    @property
    def earlier_modules(self) -> list[Any]:
        return self.pipeline.modules[: self.index]

    def default_file(self) -> Path:
        """Beside the chain, and named after it."""
        chain = Path(self.pipeline.options.get("output", "filename", fallback="output/pipeline"))
        return run_folder_of(chain).with_suffix(f".{self.name}.npz")

    def prepared(
        self, path: Path, make: Callable[[], Mapping[str, Any]], extra: Mapping[str, Any]
    ) -> dict[str, Array]:
        """The arrays in `path`, made anew if it is missing or the pipeline has changed."""
        shown, path = path, self.home / path

        def current() -> Fingerprint:
            return fingerprint(self.pipeline, self.pipeline.modules[: self.index + 1], extra)

        def changed() -> list[str]:
            if not path.exists():
                return ["missing"]
            stored = json.loads(str(read_prepared(path)["fingerprint"]))
            return changes(stored, sources_now(stored, self.pipeline.modules) | current())

        if changed():
            with lock(path.with_name(f".{path.name}.lock"), wait=True):
                if reasons := changed():
                    why = f", as this changed: {', '.join(reasons)}" if path.exists() else ""
                    say(f"sbi: module {self.name} is writing {shown}{why}")
                    before = current()
                    with global_state_kept():  # the sampler that called us may be drawing from it
                        arrays = dict(make())
                    arrays["fingerprint"] = json.dumps(without_outputs(before, current()))
                    with replacing(path) as file:
                        np.savez(file, format_version=FORMAT_VERSION, **arrays)
        return read_prepared(path)


def read_prepared(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        version = int(arrays["format_version"])
        json.loads(str(arrays["fingerprint"]))
    except FileNotFoundError:
        raise SbiError(f"{path} does not exist. Write it with `cosmosis-sbi prepare`.") from None
    except OSError, ValueError, KeyError, zipfile.BadZipFile:
        raise SbiError(f"{path} was not written by cosmosis-sbi; name another file.") from None
    if version > FORMAT_VERSION:
        raise SbiError(f"{path} is from a newer release of cosmosis-sbi. Upgrade, or delete it.")
    return arrays
