"""The xi+/- theory vector, with its covariance and data, after scale cuts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock, option_section
from cosmosis.runtime import logs

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.covariance import checked_covariance
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import names_in, read_options
from sbi_sampler.theory import scale_cuts, surveys
from sbi_sampler.theory.correlation_functions import ANGLES
from sbi_sampler.theory.twopoint_layout import (
    Measurement,
    angular_nodes,
    check_coverage,
    keep_points,
    theory_vector,
    with_logarithmic_bins,
)


@dataclass(frozen=True)
class Config:
    name: str
    measurement: Measurement
    nodes: tuple[Array, Array]


def setup(options: DataBlock) -> Config:
    names = names_in(options, option_section)
    cuts = [name for name in names if name.startswith(scale_cuts.PREFIX)]
    chosen = read_options(
        options,
        data_file=str,
        name="xipm",
        bin_average=True,
        log_bins=("low", "high", "count"),
        **dict.fromkeys(cuts, ("low", "high")),
    )
    measurement = _measurement(chosen, {name: chosen[name] for name in cuts})
    if chosen["data_file"] == surveys.KIDS_LIKE:
        logs.important("This is a mock: a KiDS-like survey with no real data.")
    nodes = angular_nodes(measurement.layout, chosen["bin_average"])
    if blocks.follows_only_our_modules() and (bins := blocks.source_bins()):
        check_coverage(measurement.layout, nodes[0], ANGLES, max(bins.values()))
    return Config(chosen["name"], measurement, nodes)


def execute(block: DataBlock, config: Config) -> int:
    (theta, plus), (_, minus) = (blocks.read_pairs(block, s, "theta") for s in blocks.XI_SECTIONS)
    measurement = config.measurement
    theory = theory_vector(measurement.layout, config.nodes, theta, np.array([plus, minus]))
    if not np.isfinite(theory).all():
        logs.warning("The theory vector is not finite at this point.")
        return 1
    block["data_vector", f"{config.name}_theory"] = theory
    block["data_vector", f"{config.name}_covariance"] = measurement.covariance
    if measurement.data is not None:
        block["data_vector", f"{config.name}_data"] = measurement.data
    return 0


def _measurement(chosen: dict[str, Any], cuts: dict[str, Array]) -> Measurement:
    source = chosen["data_file"]
    whole = surveys.load_measurement(source)
    if chosen["log_bins"] is not None:
        whole = replace(whole, layout=with_logarithmic_bins(whole.layout, *chosen["log_bins"]))
    # Checked after the cuts, which may be there to remove bad points.
    kept = keep_points(whole, scale_cuts.points_within(whole.layout, cuts))
    if kept.data is not None and not np.isfinite(kept.data).all():
        raise SbiError(f"The data in {source} hold NaN or infinite values.")
    return replace(kept, covariance=checked_covariance(kept.covariance, source))
