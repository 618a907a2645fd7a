"""How the theory modules talk to CosmoSIS: strict parameters, and CSL's sections."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock, option_section
from cosmosis.runtime import logs
from cosmosis.runtime.pipeline import LikelihoodPipeline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.covariance import checked_covariance
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import NEAR_MISS, suggestion
from sbi_sampler.cosmosis.module_options import module_label, names_in, read_options
from sbi_sampler.theory.power_grid import PowerGrid
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution
from sbi_sampler.theory.scale_cuts import points_within
from sbi_sampler.theory.twopoint_layout import Measurement, check_bins, keep_points

COSMOLOGY = "cosmological_parameters"
HALO = "halo_model_parameters"
XI_SECTIONS = ("shear_xi_plus", "shear_xi_minus")

_CURVED = "The built-in theory chain is for flat space: fix omega_k at 0, or use CSL's modules."


def values_in(section: str) -> list[str]:
    """The names that the values file gives in a section. For use during set-up."""
    return [p.name.lower() for p in _parameters() if p.section.lower() == section]


def check_parameters(
    section: str, required: Collection[str], optional: Collection[str], others: str
) -> None:
    """Refuse, at set-up, parameters that the module would ignore or miss.

    `others` is the other_parameters option: `section/name` patterns that other modules read.
    """
    supported = [*required, *optional]
    for parameter in _parameters():
        given, name = parameter.section.lower(), parameter.name.lower()
        if any(fnmatchcase(f"{given}/{name}", pattern) for pattern in others.lower().split()):
            continue
        if given == section and name not in supported:
            problem = f"does not support {section}/{name}. {suggestion(name, supported, NEAR_MISS)}"
        elif given != section and get_close_matches(given, [section], cutoff=0.85):
            problem = f"reads [{section}], but the values file has [{given}]."
        else:
            continue
        raise SbiError(
            f"{module_label()} {problem} If another module reads it, add "
            f"`other_parameters = {given}/{name}` to {module_label()}."
        )
    missing = [name for name in required if name not in values_in(section)]
    if missing and follows_only_our_modules():
        names = ", ".join(missing)
        raise SbiError(f"{module_label()} needs {names} in the values file's [{section}].")


def follows_only_our_modules() -> bool:
    """Whether no module but ours, which make up no parameters, runs before this one."""
    return bool(LikelihoodPipeline.pipeline_being_set_up) and all(
        Path(module.filename).name.startswith("sbi_") for module in _earlier_modules()
    )


def source_bins() -> dict[str, int]:
    """The number of bins in each sample that our source_nz module has loaded so far."""
    bins = {}
    for module in _earlier_modules():
        match getattr(module, "data", None):
            case (str(sample), RedshiftDistribution() as sources):
                bins[sample] = len(sources.n)
    return bins


def per_bin_names(section: str, prefix: str, sample: str) -> list[str]:
    """`prefix` numbered for each source bin, as far as that is known at set-up."""
    given = sum(name.startswith(prefix) for name in values_in(section))
    return numbered(prefix, source_bins().get(sample, given))


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i + 1}" for i in range(count)]


def check_flat_prior() -> None:
    for parameter in _parameters():
        if str(parameter).lower() == f"{COSMOLOGY}--omega_k" and any(parameter.limits):
            raise SbiError(_CURVED)


def check_flat(block: DataBlock) -> None:
    """For a curvature that an earlier module derives, which set-up cannot see."""
    if abs(read_numbers(block, COSMOLOGY, (), ["omega_k"]).get("omega_k", 0)) > 1e-6:
        raise SbiError(_CURVED)


def _parameters() -> list[Any]:
    pipelines = LikelihoodPipeline.pipeline_being_set_up
    return pipelines[-1].parameters if pipelines else []


def _earlier_modules() -> list[Any]:
    if not LikelihoodPipeline.pipeline_being_set_up:
        return []
    modules = LikelihoodPipeline.pipeline_being_set_up[-1].modules
    return modules[: [m.name for m in modules].index(LikelihoodPipeline.module_being_set_up[-1])]


def read_numbers(
    block: DataBlock, section: str, required: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, float]:
    """Floats, even where the values file holds a whole number such as `w = -1`."""
    present = [name for name in optional if block.has_value(section, name)]
    return {name: float(block[section, name]) for name in (*required, *present)}


def read_per_bin(block: DataBlock, section: str, prefix: str, count: int) -> Array:
    names = numbered(prefix, count + 1)
    values = read_numbers(block, section, (), names)
    if list(values) != names[:-1]:
        raise SbiError(f"With {count} bins, [{section}] must hold {prefix}1 to {prefix}{count}.")
    return np.array(list(values.values()))


def read_sources(block: DataBlock, sample: str) -> RedshiftDistribution:
    section = f"nz_{sample}"
    n = [block[section, name] for name in numbered("bin_", block[section, "nbin"])]
    return RedshiftDistribution(block[section, "z"], np.array(n))


def write_sources(block: DataBlock, sample: str, sources: RedshiftDistribution) -> None:
    values = dict(zip(numbered("bin_", len(sources.n)), sources.n, strict=True))
    values |= {"nbin": len(sources.n), "nz": len(sources.z), "z": sources.z}
    write_values(block, f"nz_{sample}", values)


def read_power(block: DataBlock, section: str) -> PowerGrid:
    return PowerGrid(*block.get_grid(section, "z", "k_h", "p_k"))


def write_power(block: DataBlock, section: str, grid: PowerGrid) -> None:
    block.put_grid(section, "z", grid.z, "k_h", grid.k_h, "p_k", grid.p_k)


def read_pairs(block: DataBlock, section: str, axis: str) -> tuple[Array, Array]:
    """A two-point section's `ell` or `theta`, and its `values[i, j, :]`."""
    if block.get_bool(section, "bin_avg", default=False):
        raise SbiError(f"{section} is already averaged over bins. Supply it on a grid of {axis}.")
    count = block[section, "nbin_a" if block.has_value(section, "nbin_a") else "nbin"]
    x = block[section, axis]
    values = np.empty((count, count, len(x)))
    for i, j in zip(*np.tril_indices(count), strict=True):
        name = f"bin_{i + 1}_{j + 1}"
        if not block.has_value(section, name):
            name = f"bin_{j + 1}_{i + 1}"
        values[i, j] = values[j, i] = block[section, name]
    return x, values


def write_pairs(
    block: DataBlock, section: str, axis: str, x: Array, values: Array, sample: str
) -> None:
    """Write `values[i, j, :]` for i >= j, with the labels that CSL's modules look for."""
    count = len(values)
    labels = {"nbin": count, "nbin_a": count, "nbin_b": count, "sep_name": axis, "save_name": ""}
    labels |= {"sample_a": sample, "sample_b": sample, "is_auto": True, "auto_only": False}
    pairs = {f"bin_{i + 1}_{j + 1}": values[i, j] for i in range(count) for j in range(i + 1)}
    write_values(block, section, {axis: x, **labels, **pairs})


def write_values(block: DataBlock, section: str, values: dict[str, Any]) -> None:
    for name, value in values.items():
        block[section, name] = value


def read_options_and_cuts(
    options: DataBlock, cut: str, **defaults: Any
) -> tuple[dict[str, Any], dict[str, Array]]:
    """A module's options, and apart from them the ranges `<cut>` and `<cut>_<i>_<j>`."""
    cuts = [cut, *(n for n in names_in(options, option_section) if n.startswith(f"{cut}_"))]
    chosen = read_options(options, **defaults, **dict.fromkeys(cuts, ("low", "high")))
    ranges = {name: kept for name in cuts if (kept := chosen.pop(name)) is not None}
    if ranges and not chosen["data_file"]:
        raise SbiError(f"{module_label()} has {min(ranges)}, but no data_file to cut.")
    return chosen, ranges


def usable_points(
    whole: Measurement, cut: str, ranges: dict[str, Array], source: str
) -> Measurement:
    """What the cuts leave. It is checked after them, as they may be there to remove bad points."""
    kept = keep_points(whole, points_within(whole.layout, ranges, [cut]))
    if kept.data is not None and not np.isfinite(kept.data).all():
        raise SbiError(f"The data in {source} hold NaN or infinite values.")
    if follows_only_our_modules() and (bins := source_bins()):
        check_bins(kept.layout, max(bins.values()))
    return replace(kept, covariance=checked_covariance(kept.covariance, source))


def transform_spectra(
    block: DataBlock,
    sections: tuple[str, str],
    statistic: Callable[[Array, Array], Array],
    axis: str,
    x: Array,
) -> Array:
    """Write `statistic(ell, spectra)` of the first section to the second, and return it."""
    source, target = sections
    values = statistic(*read_pairs(block, source, "ell"))
    write_pairs(block, target, axis, x, values, block.get_string(source, "sample_a", default=""))
    return values


def of_each_point(measurement: Measurement, values: Array, modes: Array) -> Array:
    """`values[i, j, mode]` for each point's pair of bins and its entry in `modes`."""
    check_bins(measurement.layout, len(values))
    return values[measurement.layout.bin1, measurement.layout.bin2, modes]


def write_vector(block: DataBlock, name: str, measurement: Measurement, theory: Array) -> int:
    """The keys that `gaussian_like` reads. It returns the module's status."""
    if not np.isfinite(theory).all():
        logs.warning("The theory vector is not finite at this point.")
        return 1
    vectors = {"theory": theory, "covariance": measurement.covariance, "data": measurement.data}
    write_values(block, "data_vector", {f"{name}_{role}": v for role, v in vectors.items()})
    return 0
