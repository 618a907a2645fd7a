"""A finished run, however the user gave it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import column_name, named_run_folder
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.model.model import Model, load
from sbi_sampler.runs.folder import store_with_id
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.store import read_manifest

_FIXED = "the fixed value of "


@dataclass(frozen=True)
class NamedRun:
    """`folder` is the one that its model was read from."""

    label: str
    model: Model
    folder: Path | None = None

    @classmethod
    def of(cls, run: Any, label: str = "the run") -> NamedRun:
        if isinstance(run, NamedRun):
            return run
        if isinstance(run, Model | Posterior):
            return cls(label, run if isinstance(run, Model) else run.model)
        if not isinstance(run, str | PathLike) or not Path(run).name:
            given = repr(run) if isinstance(run, str | PathLike) else f"a {type(run).__name__}"
            raise SbiError(f"A run is a chain, a .sbi folder, a Model or a Posterior, not {given}.")
        path = Path(run)
        folder = path.parent if path.suffix == ".npz" else named_run_folder(path)
        return cls(str(run), load(path), folder)

    @cached_property
    def store_folder(self) -> Path | None:
        """None if the simulations that the model learned from are not beside it."""
        return self.folder and store_with_id(self.folder, self.model.origin.store_id)

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_manifest(self.store_folder) if self.store_folder else {}

    @property
    def fingerprint(self) -> dict[str, str]:
        """The digests of its pipeline's code, options and fixed values, if a store holds them."""
        return self.manifest.get("fingerprint", {})

    @property
    def fixed(self) -> dict[str, str]:
        """The digest of each parameter that it held fixed."""
        return {
            column_name(label.removeprefix(_FIXED)): digest
            for label, digest in self.fingerprint.items()
            if label.startswith(_FIXED)
        }

    @property
    def evidence(self) -> Evidence:
        if self.model.evidence is None:
            raise SbiError(
                f"{self.label} has no evidence, as its likelihood is known only up to a constant. "
                "`cosmosis-sbi infer RUN --method nle` learns one from the stored simulations."
            )
        return self.model.evidence

    @property
    def doubts(self) -> list[str]:
        if self.model.origin.is_trusted:
            return []
        return [f"{self.label} failed its checks: see its verdict."]


type RunLike = str | PathLike[str] | Model | Posterior | NamedRun


def named_runs(runs: Sequence[Any]) -> list[NamedRun]:
    return [NamedRun.of(run, f"run {number}") for number, run in enumerate(runs, 1)]
