"""The `map_statistic` module: one of the built-in statistics of the maps."""

from collections.abc import Callable
from functools import partial

import numpy as np
from cosmosis.datablock import DataBlock, option_section

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis.maps.options import read_map_options
from sbi_sampler.cosmosis.maps.shear_module import earlier_maps
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline
from sbi_sampler.maps import higher_order
from sbi_sampler.maps.pseudo_cl import PseudoCl
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.survey import Survey

STATISTICS, EXPECTATIONS = "map_statistics", "map_expectations"
KINDS = ("pseudo_cl", "third_moments", "peak_counts", "l1_norm")

_MULTIPOLES = [76, 712]
_LEVELS = {"peak_counts": [0, 1, 2, 3], "l1_norm": [-2, -1, 0, 1, 2, 3]}

type Statistic = Callable[[ShearMaps], Array]


class StatisticModule:
    def __init__(self, options: DataBlock) -> None:
        self.name, self._source = PlaceInPipeline().name.lower(), earlier_maps()
        is_named = options.has_value(option_section, "statistic")
        kind = str(options[option_section, "statistic"]) if is_named else self.name
        require_known(kind, KINDS, f"a statistic, so [{self.name}] needs another `statistic`")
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
    levels = {"levels": _LEVELS[kind]} if kind in _LEVELS else {}
    chosen = read_map_options(
        options, statistic="", multipoles=(0, 0), scales=[2, 10], bins="singles", **levels
    )
    smoothed = higher_order.SmoothedMaps(
        survey, chosen["scales"], *_range(chosen["multipoles"]), chosen["bins"].split()
    )
    arguments = [higher_order.checked_levels(chosen["levels"])] if levels else []
    if kind == "peak_counts":
        arguments.insert(0, survey.geometry.neighbours)
    measure = getattr(higher_order, kind)
    return lambda maps: np.array([measure(values, *arguments) for values in smoothed(maps)])


def _range(multipoles: Array | None) -> tuple[float, float]:
    low, high = _MULTIPOLES if multipoles is None else multipoles
    return float(low), float(high)
