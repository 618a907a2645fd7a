"""Tell whether a pipeline still computes what it did.

A fingerprint maps labels to digests, so it can say what changed without holding a path or a name.
"""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Fingerprint = dict[str, str]

_WRITTEN = "written by the pipeline"
_SOURCE = "source file "


def fingerprint(pipeline: Any, modules: Sequence[Any], extra: Mapping[str, Any]) -> Fingerprint:
    """Covers the modules' code and options, the files that those name, and the fixed values."""
    labels = {"the list of modules": digest([module.name for module in modules])}
    folders = set()
    for module in modules:
        path = Path(str(module.filename))
        if path.is_file():
            labels[f"the code of module {module.name}"] = _file_digest(path)
            folders.add(path.resolve().parent)
        outputs = {"file", *getattr(getattr(module, "data", None), "output_options", ())}
        section = pipeline.options.has_section(module.name)
        for name, value in pipeline.options.items(module.name) if section else ():
            if name not in outputs:
                labels[f"[{module.name}] {name} (or its file)"] = _option_digest(value)
    for imported in list(sys.modules.values()):
        file = getattr(imported, "__dict__", {}).get("__file__")
        if isinstance(file, str) and Path(file).parent in folders and Path(file).is_file():
            path = Path(file)
            labels[f"{_SOURCE}{path.parent.name}/{path.name}"] = _file_digest(path)
    for parameter in pipeline.fixed_params:
        labels[f"the fixed value of {parameter}"] = digest(float(parameter.start))
    return labels | {label: digest(value) for label, value in extra.items()}


def prior_labels(pipeline: Any) -> dict[str, Any]:
    """What to add to a fingerprint for it to cover the varied parameters and their priors."""
    labels: dict[str, Any] = {"the varied parameters": [str(p) for p in pipeline.varied_params]}
    for parameter in pipeline.varied_params:
        points = np.linspace(*parameter.limits, 9)[1:-1]
        with np.errstate(divide="ignore"):
            shape = [f"{float(parameter.prior(x)):.9g}" for x in points]
        labels[f"the prior of {parameter}"] = [*map(float, parameter.limits), *shape]
    return labels


def without_outputs(before: Fingerprint, after: Fingerprint) -> Fingerprint:
    """A file that changed while the pipeline ran is its output, such as a log, and not an input."""
    return {
        label: _WRITTEN if after.get(label) != value else value for label, value in before.items()
    }


def changes(stored: Fingerprint, current: Fingerprint) -> list[str]:
    def differs(label: str) -> bool:
        if label.startswith(_SOURCE) and not (label in stored and label in current):
            return False  # a helper that is imported late is seen only sometimes
        return stored.get(label) not in (_WRITTEN, current.get(label))

    changed = [label for label in {**stored, **current} if differs(label)]
    return [label for label in changed if not label.startswith(_SOURCE)] or changed


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _option_digest(value: str) -> str:
    """A file counts by its content, so a project can be moved."""
    value = value.strip().strip("\"'")
    words = [value] if _is_file(value) else value.split()
    return digest([_file_digest(Path(word)) if _is_file(word) else word for word in words])


def _is_file(text: str) -> bool:
    try:
        return Path(text).is_file()
    except OSError:  # too long to be a name
        return False


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
