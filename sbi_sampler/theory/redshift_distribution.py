"""Tomographic redshift distributions and their calibration shifts."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array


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
