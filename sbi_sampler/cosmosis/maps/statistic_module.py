"""The `map_statistic` module: one of the built-in statistics of the maps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock, option_section

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis.maps.options import read_map_options
from sbi_sampler.cosmosis.maps.shear_module import earlier_maps
from sbi_sampler.cosmosis.module_options import module_label
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline
from sbi_sampler.maps.higher_order import (
    SmoothedMaps,
    checked_levels,
    l1_norm,
    peak_counts,
    third_moments,
)
from sbi_sampler.maps.pseudo_cl import PseudoCl
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.survey import Survey

STATISTICS, EXPECTATIONS = "map_statistics", "map_expectations"

_MULTIPOLES = [76, 712]
_OPTIONS: dict[str, dict[str, Any]] = {
    "third_moments": {"clip": 6.0},
    "peak_counts": {"levels": [0, 1, 2, 3]},
    "l1_norm": {"levels": [-2, -1, 0, 1, 2, 3]},
}

type Statistic = Callable[[ShearMaps], Array]


class StatisticModule:
    def __init__(self, options: DataBlock) -> None:
        self.name, self._source = PlaceInPipeline().name.lower(), earlier_maps()
        is_named = options.has_value(option_section, "statistic")
        kind = str(options[option_section, "statistic"]) if is_named else self.name
        require_known(kind, ["pseudo_cl", *_OPTIONS], f"a `statistic` that [{self.name}] can have")
        build = _spectra if kind == "pseudo_cl" else partial(_of_smoothed_maps, kind)
        self.statistic: Statistic = build(options, self._source.survey)

    def execute(self, block: DataBlock) -> None:
        maps = self._source.read(block)
        block[STATISTICS, self.name] = self.statistic(maps).ravel()
        spectra = self._source.mean_spectra(maps)
        if isinstance(self.statistic, PseudoCl) and spectra is not None:
            block[EXPECTATIONS, self.name] = self.statistic.expectation(spectra).ravel()


def _spectra(options: DataBlock, survey: Survey) -> Statistic:
    chosen = read_map_options(
        options, statistic="", multipoles=(0, 0), bands=6, modes="EE BB", decouple=False
    )
    modes, (low, high) = chosen["modes"].upper().split(), _range(chosen["multipoles"])
    return PseudoCl(survey, low, high, chosen["bands"], modes, decouple=chosen["decouple"])


def _of_smoothed_maps(kind: str, options: DataBlock, survey: Survey) -> Statistic:
    chosen = read_map_options(
        options, statistic="", multipoles=(0, 0), scales=[2, 10], bins="singles", **_OPTIONS[kind]
    )
    smoothed = SmoothedMaps(
        survey, chosen["scales"], *_range(chosen["multipoles"]), chosen["bins"].split()
    )
    if kind == "third_moments":
        if not chosen["clip"] > 0:
            raise SbiError(f"{module_label()} clip must be positive.")
        measure = partial(third_moments, clip=chosen["clip"])
    elif kind == "peak_counts":
        neighbours, levels = survey.geometry.neighbours, checked_levels(chosen["levels"])
        measure = partial(peak_counts, neighbours=neighbours, levels=levels)
    else:
        measure = partial(l1_norm, levels=checked_levels(chosen["levels"]))
    return lambda maps: np.array([measure(values) for values in smoothed(maps)])


def _range(multipoles: Array | None) -> tuple[float, float]:
    low, high = _MULTIPOLES if multipoles is None else multipoles
    return float(low), float(high)
