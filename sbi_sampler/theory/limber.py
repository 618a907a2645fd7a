"""Tomographic shear power spectra, with alignments, in the Limber approximation."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.alignments import Alignments, alignment_bias
from sbi_sampler.theory.power_grid import PowerGrid, growth_factor, power_along_line_of_sight
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution, density_at

MULTIPOLES = np.geomspace(0.1, 5e5, 120)

_HUBBLE_DISTANCE = 2997.92458  # Mpc/h
_N_SLICES = 300
_LOST_SOURCES = 1e-3


def shear_spectra(
    ell: Array,
    sources: RedshiftDistribution,
    distance_z: Array,
    distance: Array,
    linear: PowerGrid,
    nonlinear: PowerGrid,
    omega_m: float,
    alignments: Alignments,
) -> Array:
    """Compute the power spectra of lensing plus alignments, in flat space.

    Parameters
    ----------
    ell
        Multipoles, of shape (n_ell,).
    sources
        n(z) of n_bins bins, in any normalisation.
    distance_z
        Rising redshifts, of shape (n_z,).
    distance
        The comoving distance to each, in Mpc/h.
    linear
        The linear matter power, which gives the growth factor of the alignments.
    nonlinear
        The matter power that is projected.
    omega_m
        The density parameter of all matter today.
    alignments
        The model of intrinsic alignments.

    Returns
    -------
    Array
        Dimensionless C(ell) for each pair of bins, of shape (n_bins, n_bins, n_ell).

    Raises
    ------
    SbiError
        If over 0.1% of a bin's sources lie beyond the distances or the power spectra.
    """
    zmax = min(sources.z[-1], distance_z[-1], linear.z[-1], nonlinear.z[-1])
    require_within_reach(sources, zmax)
    z, dz = _slices(zmax)
    chi_of_z = CubicSpline(distance_z, distance)
    chi, dchi_dz = chi_of_z(z), chi_of_z(z, 1)
    n = density_at(sources, z)
    n /= (n @ dz)[:, None]

    bias = alignment_bias(alignments, z, growth_factor(linear, z), omega_m)
    kernel = lensing_kernel(z, chi, n * dz, omega_m) + bias * n / dchi_dz
    power = power_along_line_of_sight(nonlinear, z, (ell + 0.5) / chi[:, None])
    return (kernel[:, None] * kernel * (dchi_dz * dz / chi**2)) @ power


def with_multiplicative_bias(spectra: Array, m: Array) -> Array:
    """Multiply the spectrum of bins i and j by (1 + m_i)(1 + m_j).

    Parameters
    ----------
    spectra
        C(ell), of shape (n_bins, n_bins, n_ell).
    m
        Each bin's fractional shear bias, of shape (n_bins,).

    Returns
    -------
    Array
        New spectra, of the same shape.
    """
    return spectra * np.outer(1 + m, 1 + m)[:, :, None]


def _slices(zmax: float) -> tuple[Array, Array]:
    """Midpoints and widths, narrowest nearby, where the integrand changes fastest."""
    u = (np.arange(_N_SLICES) + 0.5) / _N_SLICES
    depth = np.log1p(zmax)
    z = np.expm1(depth * u**2)
    return z, (1 + z) * depth * 2 * u / _N_SLICES


def lensing_kernel(z: Array, chi: Array, fraction: Array, omega_m: float) -> Array:
    """The convergence per unit density contrast and distance, from each slice's sources."""
    efficiency = np.clip(1 - chi / chi[:, None], 0, None)
    return 1.5 * omega_m / _HUBBLE_DISTANCE**2 * (1 + z) * chi * (fraction @ efficiency)


def require_within_reach(sources: RedshiftDistribution, zmax: float) -> None:
    below = cumulative_trapezoid(sources.n, sources.z, initial=0)
    lost = max(1 - np.interp(zmax, sources.z, row) / row[-1] for row in below)
    if lost > _LOST_SOURCES:
        raise SbiError(
            f"Distances and power spectra stop at z = {zmax:g}, short of {lost:.1%} of a bin's "
            f"sources. Raise CAMB's zmax to {sources.z[-1]:g}."
        )
