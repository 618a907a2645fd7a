"""Reading redshift distributions, cosmic shear and its covariance from a SACC file."""

import string
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sacc
from sacc.tracers import NZTracer

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution, on_one_grid
from sbi_sampler.theory.twopoint_layout import Layout, Measurement, Window

# Each data type's place in `Layout.statistic`.
_XI = {"galaxy_shear_xi_plus": 0, "xi_plus_re": 0, "galaxy_shear_xi_minus": 1, "xi_minus_re": 1}
_SPECTRA = {"galaxy_shear_cl_ee": 0, "cl_ee": 0}
_COSEBIS = {"galaxy_shear_cosebi_ee": 0}
_HIGHEST_TOP_HAT = 100_000


def read_redshift_distribution(path: Path, sample: str) -> RedshiftDistribution:
    """The tracers named after `sample`. `source` means those of the shear, whatever their name."""
    file = _load(path)
    if sample.lower() == "source" and (points := _points(file, _XI | _SPECTRA | _COSEBIS)):
        sample = _sample_of(points, path)
    tracers = [file.tracers[name] for name in _bins(file, sample, path)]
    return on_one_grid([(tracer.z, tracer.nz) for tracer in tracers], str(path))


def read_correlations(path: Path) -> Measurement:
    """xi+ and then xi-, at `theta` in arcminutes. Top-hat windows give the edges of the bins."""
    whole, points = _read(path, _XI, "theta")
    windows = [point.get_tag("window") for point in points]
    if any(window is not None and not _is_top_hat(window) for window in windows):
        raise SbiError(f"xi+/- in {path} has tabulated windows. Only top hats can be read.")
    if not all(map(_is_top_hat, windows)):
        return whole
    edges = np.array([[window.min, window.max] for window in windows], dtype=float)
    angle = whole.layout.angle
    if not ((edges[:, 0] > 0) & (edges[:, 0] <= angle) & (angle <= edges[:, 1])).all():
        raise SbiError(f"A theta in {path} is outside its window. Give both in arcminutes.")
    return whole.with_layout(edges=edges)


def read_spectra(path: Path) -> Measurement:
    """The E-mode C(ell), with the window of each point."""
    whole, points = _read(path, _SPECTRA, "ell")
    return whole.with_layout(windows=np.array([_window(point, path) for point in points]))


def read_cosebis(path: Path) -> Measurement:
    """E_n, with the number of each mode in the tag `n`."""
    return _read(path, _COSEBIS, "n")[0]


def _load(path: Path) -> sacc.Sacc:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "File may have been truncated|Error validating header")
            return sacc.Sacc.load(str(path))
    except Exception as error:  # sacc passes on whatever a damaged table causes
        reason = " ".join(f"{type(error).__name__}: {error}".split())
        raise SbiError(f"Cannot read {path} as a SACC file ({reason}).") from None


def _read(path: Path, types: dict[str, int], tag: str) -> tuple[Measurement, list[Any]]:
    """The points of `types`, sorted by statistic, pair of bins and then `tag`."""
    file = _load(path)
    if not (by_row := _points(file, types)):
        raise SbiError(
            f"{path} holds no {' or '.join(name for name in types if name.startswith('galaxy'))} "
            f"between tracers with an n(z). It has: {', '.join(file.get_data_types()) or 'none'}."
        )
    if not file.has_covariance():
        raise SbiError(f"{path} has no covariance.")
    bins = _bins(file, _sample_of(by_row, path), path)
    rows: dict[tuple[float, ...], int] = {}
    for row, point in by_row.items():
        scale = point.get_tag(tag)
        if not (isinstance(scale, int | float | np.number) and 0 < scale < np.inf):
            raise SbiError(f"Every {point.data_type} in {path} needs a positive `{tag}`.")
        place = (types[point.data_type], *sorted(map(bins.index, point.tracers)), float(scale))
        if rows.setdefault(place, row) != row:
            pair = " and ".join(point.tracers)
            raise SbiError(f"{path} has {point.data_type} of {pair} twice, at {tag} = {scale:g}.")
    places = sorted(rows)
    order = [rows[place] for place in places]
    covariance = np.array(file.covariance.dense[np.ix_(order, order)], dtype=float)
    layout = Layout(*map(np.array, zip(*places, strict=True)))
    points = [by_row[row] for row in order]
    return Measurement(layout, covariance, np.array([p.value for p in points], float)), points


def _points(file: sacc.Sacc, types: dict[str, int]) -> dict[int, Any]:
    """By row. The short types, such as cl_ee, also serve for the CMB, which has no n(z)."""
    return {
        row: point
        for row, point in enumerate(file.data)
        if point.data_type in types
        and len(point.tracers) == 2
        and all(isinstance(file.tracers.get(name), NZTracer) for name in point.tracers)
    }


def _sample_of(points: dict[int, Any], path: Path) -> str:
    samples = sorted({_split(name)[0] for point in points.values() for name in point.tracers})
    if len(samples) > 1:
        raise SbiError(
            f"{path} holds the shear of {' and '.join(samples)}. Keep one sample, whose tracers "
            "differ only in a final number, with Sacc.keep_tracers."
        )
    return samples[0]


def _bins(file: sacc.Sacc, sample: str, path: Path) -> Sequence[str]:
    """A sample's tracers in the order of their numbers, those without data included."""
    known = [name for name, tracer in file.tracers.items() if isinstance(tracer, NZTracer)]
    if not (names := [name for name in known if _split(name)[0] == sample.lower()]):
        raise SbiError(f"{path} has no n(z) named {sample}. It has: {', '.join(known) or 'none'}.")
    return sorted(names, key=_split)


def _split(tracer: str) -> tuple[str, int]:
    stem = tracer.rstrip(string.digits)
    return stem.rstrip("_").lower(), int(tracer.removeprefix(stem) or 0)


def _is_top_hat(window: Any) -> bool:
    return isinstance(window, sacc.TopHatWindow)


def _window(point: Any, path: Path) -> Window:
    window = point.get_tag("window")
    if window is None:
        return Window(np.array([point["ell"]], dtype=float), np.ones(1))
    if _is_top_hat(window):
        if not 0 <= np.ceil(window.min) < window.max <= _HIGHEST_TOP_HAT:
            raise SbiError(
                f"{path} has a window from ell = {window.min:g} to {window.max:g}. It must hold a "
                f"whole number, and lie within 0 to {_HIGHEST_TOP_HAT:,}."
            )
        ell = np.arange(np.ceil(window.min), window.max)  # SACC leaves the upper limit out
        is_logarithmic = isinstance(window, sacc.LogTopHatWindow)
        weight = 1 / np.maximum(ell, 1) if is_logarithmic else np.ones_like(ell)
        return Window(ell, weight / weight.sum())
    weight = _tabulated_weight(window, point.get_tag("window_ind"), path)
    if not (np.isfinite(weight).all() and np.isfinite(window.values).all()):
        raise SbiError(f"A window in {path} holds NaN or infinite values.")
    return Window(np.asarray(window.values, dtype=float), weight)


def _tabulated_weight(window: Any, band: Any, path: Path) -> Array:
    """A band-power window is used as it is: after mode decoupling it need not sum to 1."""
    weight = np.asarray(window.weight)
    if weight.ndim == 1:
        return weight / weight.sum()
    if band not in range(weight.shape[1]):
        raise SbiError(f"A point in {path} has no `window_ind` that names a band of its window.")
    return weight[:, int(band)]
