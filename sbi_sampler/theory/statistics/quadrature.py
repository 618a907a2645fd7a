"""Integrals of a tabulated function against known filters, as weights on its samples."""

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.correlation_functions import ANGLES, ARCMIN

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_LOGARITHMIC_PANELS = 200


def gauss_nodes(low: float, high: float, frequency: float = 0.0) -> tuple[Array, Array]:
    """Points x and widths dx, for an integrand that varies with ln x and as cos(frequency x)."""
    edges = np.union1d(
        np.geomspace(low, high, _LOGARITHMIC_PANELS + 1),
        np.linspace(low, high, 2 + int(frequency * (high - low) / np.pi)),
    )
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + _NODES)).ravel(), (half * _WEIGHTS).ravel()


def weights_on_grid(grid: Array, x: Array, weights: Array) -> Array:
    """Rows for which `rows @ f(grid)` is `weights @ f(x)`, if f is a cubic spline in ln x."""
    basis = make_interp_spline(np.log(grid), np.eye(len(grid)))
    return weights @ BSpline.design_matrix(np.log(x), basis.t, basis.k, extrapolate=True) @ basis.c


def check_angles(theta_min: float, theta_max: float, margin: float = 1.0) -> None:
    """Refuse arcminutes that, widened by the factor `margin`, leave those of the theory."""
    lowest, highest = ANGLES[0] / ARCMIN * margin, ANGLES[-1] / ARCMIN / margin
    if not lowest * (1 - 1e-9) <= theta_min < theta_max <= highest * (1 + 1e-9):
        raise SbiError(
            f"theta_min and theta_max must rise, and lie within {lowest:.3g} to {highest:.4g} "
            f"arcminutes. They are {theta_min:g} and {theta_max:g}."
        )
