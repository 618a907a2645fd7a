"""E-mode band powers, measured from xi+/- as in KiDS (Joachimi et al. 2021, arXiv:2007.01844)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.correlation_functions import (
    ANGLES,
    ARCMIN,
    bessel_integrals,
    correlation_functions,
)
from sbi_sampler.theory.statistics.quadrature import check_angles, gauss_nodes, weights_on_grid

MOST_BANDS = 100
HIGHEST_MULTIPOLE = 20_000
_OFF_CENTRE = 0.1  # of a band's width. It lets a file give arithmetic means of the edges.


@dataclass(frozen=True)
class BandPowers:
    """Means of ell^2 C(ell) over bands, as far as a finite range of angles can give them.

    Parameters
    ----------
    l_min, l_max, nbands
        The lowest and highest edge of the logarithmic bands, and their number.
    theta_min, theta_max
        The range of the correlation functions, in arcminutes.
    delta_x
        The width in ln theta of a Hann taper that is centred on each end. 0 leaves the ends sharp.
    """

    l_min: float
    l_max: float
    nbands: int
    theta_min: float
    theta_max: float
    delta_x: float

    def __post_init__(self) -> None:
        if not (1 <= self.l_min < self.l_max <= HIGHEST_MULTIPOLE):
            raise SbiError(f"l_min and l_max must rise, and lie within 1 to {HIGHEST_MULTIPOLE:,}.")
        if not 1 <= self.nbands <= MOST_BANDS:
            raise SbiError(f"nbands must be from 1 to {MOST_BANDS}, not {self.nbands}.")
        check_angles(self.theta_min, self.theta_max)
        widest = np.log(self.theta_max / self.theta_min)
        if not 0 <= self.delta_x <= widest:
            raise SbiError(f"delta_x must be from 0 to ln(theta_max / theta_min) = {widest:.3g}.")
        check_angles(self.theta_min, self.theta_max, margin=np.exp(self.delta_x / 2))

    def __call__(self, ell: Array, spectra: Array) -> Array:
        """Dimensionless powers of shape (..., nbands), from C(ell) of shape (..., n_ell)."""
        return np.einsum("s...t,sbt->...b", correlation_functions(ell, spectra), self._weights)

    @property
    def edges(self) -> Array:
        return np.geomspace(self.l_min, self.l_max, self.nbands + 1)

    @property
    def centres(self) -> Array:
        return np.sqrt(self.edges[1:] * self.edges[:-1])

    def bands_of(self, ell: Array) -> Array:
        """The band of each of a file's multipoles."""
        distance = np.abs(np.log(self.centres / ell[:, None])) / self._log_width
        if (missed := distance.min(axis=1) > _OFF_CENTRE).any():
            raise SbiError(
                f"The data have a band at ell = {ell[missed][0]:.4g}, which is not the centre "
                f"of any of {self.nbands} from {self.l_min:g} to {self.l_max:g}. Give l_min, l_max "
                "and nbands as they were measured, and cut with ell_range."
            )
        return distance.argmin(axis=1)

    @property
    def _log_width(self) -> float:
        return np.log(self.l_max / self.l_min) / self.nbands

    @cached_property
    def _weights(self) -> Array:
        """Of xi+ and xi- at `ANGLES`, as `[statistic, band, angle]`."""
        low, high = np.array([self.theta_min, self.theta_max]) * ARCMIN
        reach = np.exp(self.delta_x / 2)
        theta, dtheta = gauss_nodes(low / reach, high * reach, frequency=self.l_max)
        taper = self._rise(theta / low) * self._rise(high / theta)
        filters = np.diff(bessel_integrals(self.edges[:, None] * theta), axis=1) / theta**2
        filters *= np.pi / self._log_width * taper * theta * dtheta
        return np.array([weights_on_grid(ANGLES, theta, rows) for rows in filters])

    def _rise(self, ratio: Array) -> Array:
        if not self.delta_x:
            return np.ones_like(ratio)
        return np.sin(np.pi / 2 * np.clip(np.log(ratio) / self.delta_x + 0.5, 0, 1)) ** 2
