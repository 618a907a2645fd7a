"""Options that the map modules share."""

from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock, option_section

from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.module_options import module_label, read_options
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline
from sbi_sampler.maps import MODEL_VERSION


def read_map_options(options: DataBlock, **defaults: Any) -> dict[str, Any]:
    """As `read_options`. A list stands for any count of numbers, and an empty one must be given."""
    lists = {name: value for name, value in defaults.items() if isinstance(value, list)}
    given = {
        name: options[option_section, name]
        for name in lists
        if options.has_value(option_section, name)
    }
    for name, value in given.items():
        if np.asarray(value).dtype.kind not in "fi":
            raise SbiError(f"{module_label()} {name} must be one or more numbers, not {value}.")
    kinds = {name: (0,) * len(v) if np.ndim(v) else float for name, v in given.items()}
    chosen = read_options(options, **defaults | dict.fromkeys(lists, ()) | kinds, model_version=0)
    for name, default in lists.items():
        if not (name in given or default):
            raise SbiError(f"{module_label()} needs the option {name}.")
        chosen[name] = np.atleast_1d(given.get(name, default)).astype(float)
    _label_version(chosen.pop("model_version"))
    return chosen


def _label_version(named: int) -> None:
    """Fingerprints cover a module's options, so the version joins those. The first has no label."""
    if named not in (0, MODEL_VERSION):
        raise SbiError(
            f"{module_label()} has model_version = {named}, but this release's map model is "
            f"version {MODEL_VERSION}. Remove the option to use that."
        )
    if MODEL_VERSION > 1:
        place = PlaceInPipeline()
        place.pipeline.options.set(place.name, "model_version", str(MODEL_VERSION))
