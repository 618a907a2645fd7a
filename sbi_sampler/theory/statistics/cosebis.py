"""The E modes of the logarithmic COSEBIs (Schneider, Eifler & Krause 2010, arXiv:1002.2136)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.correlation_functions import ANGLES, ARCMIN, correlation_functions
from sbi_sampler.theory.statistics.quadrature import check_angles, gauss_nodes, weights_on_grid

MOST_MODES = 20


@dataclass(frozen=True)
class Cosebis:
    """The modes n = 1 to `n_max`, of the angles from `theta_min` to `theta_max` in arcminutes."""

    theta_min: float
    theta_max: float
    n_max: int

    def __post_init__(self) -> None:
        check_angles(self.theta_min, self.theta_max)
        if not 1 <= self.n_max <= MOST_MODES:
            raise SbiError(f"n_max must be from 1 to {MOST_MODES}, not {self.n_max}.")

    def __call__(self, ell: Array, spectra: Array) -> Array:
        """E_n in radians squared, of shape (..., n_max), from C(ell) of shape (..., n_ell)."""
        return correlation_functions(ell, spectra)[0] @ self._weights.T

    def filters(self, theta: Array) -> Array:
        """T+n at `theta` in radians, of shape (n_max, n_theta)."""
        return (self._polynomials(theta) @ self._coefficients).T

    @cached_property
    def _nodes(self) -> tuple[Array, Array]:
        return gauss_nodes(self.theta_min * ARCMIN, self.theta_max * ARCMIN)

    @cached_property
    def _weights(self) -> Array:
        """With no B modes, xi+ and xi- contribute equally, so xi+ alone gives E_n."""
        theta, dtheta = self._nodes
        return weights_on_grid(ANGLES, theta, self.filters(theta) * theta * dtheta)

    @cached_property
    def _coefficients(self) -> Array:
        """T+n has degree n + 1 in ln theta, is blind to xi+ = a + b theta^2, and is orthonormal.

        In powers of ln theta, as in the paper, this needs tens of digits. In Legendre polynomials
        double precision is enough.
        """
        theta, dtheta = self._nodes
        polynomials, share = self._polynomials(theta), dtheta / dtheta.sum()
        moments = (theta / theta[-1]) ** np.array([[1], [3]]) * share @ polynomials
        blind = np.vstack([-np.linalg.solve(moments[:, :2], moments[:, 2:]), np.eye(self.n_max)])
        triangle = np.linalg.qr(np.sqrt(share)[:, None] * polynomials @ blind, mode="r")
        return blind @ np.linalg.inv(triangle) * np.sign(np.diag(triangle))

    def _polynomials(self, theta: Array) -> Array:
        place = np.log(theta / ARCMIN / self.theta_min) / np.log(self.theta_max / self.theta_min)
        return legendre.legvander(2 * place - 1, self.n_max + 1)
