"""Tomographic redshift distributions and their calibration shifts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

MOST_BINS = 50
HIGHEST_REDSHIFT = 100
_MOST_RESAMPLED = 10_000


@dataclass(frozen=True)
class RedshiftDistribution:
    """The redshifts of the sources in each tomographic bin.

    Parameters
    ----------
    z
        Rising redshifts, of shape (n_z,).
    n
        Sources per unit redshift, of shape (n_bins, n_z). It is read as a cubic spline through
        the samples, and as zero beyond them.
    """

    z: Array
    n: Array


def normalised(z: Array, n: Array) -> RedshiftDistribution:
    return RedshiftDistribution(z, n / np.trapezoid(n, z)[:, None])


def from_zero(z: Array, n: Array) -> RedshiftDistribution:
    """Normalised, and with n = 0 at z = 0 if the samples start later."""
    if z[0] > 0:
        return normalised(np.append(0.0, z), np.pad(n, [(0, 0), (1, 0)]))
    return normalised(z, n)


def on_one_grid(bins: Sequence[tuple[Array, Array]], origin: str) -> RedshiftDistribution:
    """Check each bin's redshifts and n(z), and resample them if they cannot be used as they are."""
    if len(bins) > MOST_BINS:
        raise SbiError(f"{origin} has {len(bins)} redshift bins, and the limit is {MOST_BINS}.")
    samples = [(np.array(z, dtype=float), np.array(n, dtype=float)) for z, n in bins]
    for number, (z, n) in enumerate(samples, start=1):
        if not (len(z) > 3 and z[0] >= 0 and z[-1] <= HIGHEST_REDSHIFT and (np.diff(z) > 0).all()):
            raise SbiError(
                f"Bin {number} of {origin} needs four or more rising redshifts from 0 to "
                f"{HIGHEST_REDSHIFT}, with none repeated."
            )
        if not (np.isfinite(n).all() and np.trapezoid(n, z) > 0):
            raise SbiError(f"Bin {number} of {origin} is empty or holds NaN.")
    z = samples[0][0]
    # A spline would overshoot across a wide gap between z = 0 and the first sample.
    if z[0] < 1.5 * (z[1] - z[0]) and all(np.array_equal(z, other) for other, _ in samples):
        return from_zero(z, np.array([n for _, n in samples]))
    step = min(np.median(np.diff(z)) for z, _ in samples)
    last = max(z[-1] for z, _ in samples)
    grid = np.linspace(0, last, min(round(last / step), _MOST_RESAMPLED) + 1)
    rows = [density_at(RedshiftDistribution(z, n[None]), grid) for z, n in samples]
    return normalised(grid, np.concatenate(rows))


def density_at(sources: RedshiftDistribution, z: Array) -> Array:
    """Every bin's n at `z`."""
    return np.nan_to_num(CubicSpline(sources.z, sources.n, axis=1, extrapolate=False)(z))


def shifted(sources: RedshiftDistribution, shifts: Array) -> RedshiftDistribution:
    """Move each bin's distribution to n(z - shift).

    Parameters
    ----------
    sources
        The distributions of n_bins bins.
    shifts
        In redshift, of shape (n_bins,). A positive one moves the sources further away.

    Returns
    -------
    RedshiftDistribution
        On the same redshifts, with each bin normalised again to an integral of one.
    """
    n = [density_at(sources, sources.z - shift)[i] for i, shift in enumerate(shifts)]
    return normalised(sources.z, np.array(n))
