"""Tell whether a pipeline still computes what it did.

A fingerprint maps labels to digests, so it can say what changed without holding a path or a name.
"""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Collection, Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.seeds import digest
from sbi_sampler.cosmosis.pipeline.home import home_of
from sbi_sampler.runs.fingerprint import ANYTHING, SOURCE, Fingerprint

_LARGEST_FILE_READ_IN_A_FOLDER = 2**24
_CODE = "the code of module "


def fingerprint(pipeline: Any, modules: Sequence[Any], extra: Mapping[str, Any]) -> Fingerprint:
    """Covers the modules' code and options, the files that those name, and the fixed values."""
    with chdir(home_of(pipeline.options)):
        labels = _module_labels(pipeline, modules)
    for parameter in pipeline.fixed_params:
        labels[f"the fixed value of {parameter}"] = digest(float(parameter.start))
    return labels | {label: digest(value) for label, value in extra.items()}


def _module_labels(pipeline: Any, modules: Sequence[Any]) -> Fingerprint:
    labels = {"the list of modules": digest([module.name for module in modules])}
    chain = Path(pipeline.options.get("output", "filename", fallback="chain")).resolve()
    busy_folders = {Path.cwd().resolve(), *chain.parents}
    for module in modules:
        if _is_file(str(module.filename)):
            labels[_CODE + module.name] = _file_digest(Path(module.filename))
        outputs = {"file", *getattr(getattr(module, "data", None), "output_options", ())}
        section = pipeline.options.has_section(module.name)
        for name, value in pipeline.options.items(module.name) if section else ():
            if name not in outputs:
                label = f"[{module.name}] {name} (or its file)"
                labels[label] = _option_digest(value, busy_folders)
    imported = _imported_files()
    for name, folder in _module_folders(modules).items():
        for path in imported:
            if path.is_relative_to(folder) and path.is_file():
                labels[f"{SOURCE}{name}/{path.relative_to(folder)}"] = _file_digest(path)
    return labels


def sources_now(stored: Fingerprint, modules: Sequence[Any]) -> Fingerprint:
    """The source files in `stored` as they are now, even those that are not yet imported."""
    folders, labels = _module_folders(modules), {}
    for label in stored:
        name, _, file = label.removeprefix(SOURCE).partition("/")
        if label.startswith(SOURCE) and name in folders and (folders[name] / file).is_file():
            labels[label] = _file_digest(folders[name] / file)
    return labels


def prior_labels(pipeline: Any) -> dict[str, Any]:
    """What to add to a fingerprint for it to cover the varied parameters and their priors."""
    labels: dict[str, Any] = {"the varied parameters": [str(p) for p in pipeline.varied_params]}
    for parameter in pipeline.varied_params:
        ends = np.where(
            np.isinf(parameter.limits), np.r_[-1, 1] + parameter.start, parameter.limits
        )
        points = np.linspace(ends[0], ends[1], 9)[1:-1]
        with np.errstate(divide="ignore"):
            shape = [f"{float(parameter.prior(x)):.9g}" for x in points]
        labels[f"the prior of {parameter}"] = [*map(float, parameter.limits), *shape]
    return labels


def without_outputs(before: Fingerprint, after: Fingerprint) -> Fingerprint:
    """A file that changed while the pipeline ran is its output, such as a log, and not an input.

    Code is never an output: what ran is the code from before.
    """
    return after | {
        label: earlier if label.startswith((_CODE, SOURCE)) else ANYTHING
        for label, earlier in before.items()
        if after.get(label) != earlier
    }


def _module_folders(modules: Sequence[Any]) -> dict[str, Path]:
    return {m.name: Path(m.filename).resolve().parent for m in modules if _is_file(str(m.filename))}


def _imported_files() -> set[Path]:
    """Other than the main script, this package and what is installed."""
    files = (
        getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in ("__main__", "__mp_main__", "sbi_sampler")
    )
    installed = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
    return {Path(f).resolve() for f in files if isinstance(f, str) and not f.startswith(installed)}


def _option_digest(value: str, busy_folders: Collection[Path]) -> str:
    """A file or a folder counts by its content, so a project can be moved."""

    def content(word: str) -> Any:
        if _is_file(word):
            return _file_digest(Path(word))
        if os.path.isdir(word) and Path(word).resolve() not in busy_folders:  # noqa: PTH112
            return [Path(word).name, *_folder_content(Path(word))]
        return word

    value = value.strip().strip("\"'")
    is_one_path = os.path.exists(value)  # noqa: PTH110
    return digest([content(word) for word in ([value] if is_one_path else value.split())])


def _folder_content(folder: Path) -> list[tuple[str, int | str]]:
    """The files at its top. A folder can be vast, so a large file counts only by its size."""
    files = sorted(p for p in folder.glob("[!.]*") if p.is_file() and os.access(p, os.R_OK))
    sizes = [path.stat().st_size for path in files]
    return [
        (path.name, size if size > _LARGEST_FILE_READ_IN_A_FOLDER else _file_digest(path))
        for path, size in zip(files, sizes, strict=True)
    ]


def _is_file(text: str) -> bool:
    return os.path.isfile(text)  # noqa: PTH113 (pathlib raises on text too long to be a name)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
