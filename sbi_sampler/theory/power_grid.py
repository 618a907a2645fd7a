"""A matter power spectrum tabulated in redshift and wavenumber."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array


@dataclass(frozen=True)
class PowerGrid:
    """A matter power spectrum on a grid.

    Parameters
    ----------
    z
        Rising redshifts, of shape (n_z,).
    k_h
        Rising wavenumbers in h/Mpc, of shape (n_k,).
    p_k
        The power in (Mpc/h)^3, of shape (n_z, n_k). It must be positive.
    """

    z: Array
    k_h: Array
    p_k: Array


def power_along_line_of_sight(grid: PowerGrid, z: Array, k_h: Array) -> Array:
    """P(k_h[i, :], z[i]), continued as a power law beyond the grid's wavenumbers."""
    log_k = np.log(grid.k_h)
    log_power = CubicSpline(np.log1p(grid.z), np.log(grid.p_k))(np.log1p(z))
    # Each redshift has its own wavenumbers, so pick each row's cubic pieces by hand.
    pieces = CubicSpline(log_k, log_power.T).c
    wanted = np.log(k_h)
    inside = np.clip(wanted, log_k[0], log_k[-1])
    piece = np.clip(np.searchsorted(log_k, inside) - 1, 0, len(log_k) - 2)
    cubic, square, linear, constant = pieces[:, piece, np.arange(len(z))[:, None]]
    step = inside - log_k[piece]
    value = ((cubic * step + square) * step + linear) * step + constant
    slope = (3 * cubic * step + 2 * square) * step + linear
    return np.exp(value + slope * (wanted - inside))


def growth_factor(linear: PowerGrid, z: Array) -> Array:
    """The linear growth, 1 today, at k = 0.001 h/Mpc, where massive neutrinos still cluster."""
    power = power_along_line_of_sight(linear, np.append(0.0, z), np.full((len(z) + 1, 1), 1e-3))
    return np.sqrt(power[1:, 0] / power[0, 0])
