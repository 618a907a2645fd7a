"""Tomographic redshift distributions and their calibration shifts."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array


@dataclass(frozen=True)
class RedshiftDistribution:
    """`n[bin, z]`, read as a cubic spline through the samples and zero beyond them."""

    z: Array
    n: Array


def normalised(z: Array, n: Array) -> RedshiftDistribution:
    return RedshiftDistribution(z, n / np.trapezoid(n, z)[:, None])


def density_at(sources: RedshiftDistribution, z: Array) -> Array:
    """Every bin's n at `z`."""
    return np.nan_to_num(CubicSpline(sources.z, sources.n, axis=1, extrapolate=False)(z))


def shifted(sources: RedshiftDistribution, shifts: Array) -> RedshiftDistribution:
    """n(z - shift) for each bin, on the same redshifts and normalised again."""
    n = [density_at(sources, sources.z - shift)[i] for i, shift in enumerate(shifts)]
    return normalised(sources.z, np.array(n))
