"""The Gaussian covariance of bin-averaged xi+/- (Joachimi, Schneider & Eifler 2008)."""

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array
from sbi_sampler.theory.correlation_functions import ARCMIN, bessel_integrals

_MULTIPOLES = np.geomspace(1, 2e5, 6000)


def gaussian_covariance(
    ell: Array, spectra: Array, noise: Array, area: float, edges: Array
) -> Array:
    """Ordered by xi+ or xi-, then bin pair (i <= j), then angle. Survey edges are ignored.

    `spectra` is `C[i, j, ell]`, `noise` each bin's shape-noise power, `area` is in steradians and
    `edges` in arcminutes.
    """
    i, j = np.triu_indices(len(noise))
    theta = edges * ARCMIN

    def pairings(power: Array) -> Array:
        return power[i][:, i] * power[j][:, j] + power[i][:, j] * power[j][:, i]

    signal = CubicSpline(np.log(ell), spectra, axis=-1)(np.log(_MULTIPOLES))
    white = np.diag(noise)[:, :, None]
    filters = _annulus_filters(theta)
    measure = _MULTIPOLES * np.gradient(_MULTIPOLES) / (2 * np.pi * area)
    covariance = np.tensordot(
        pairings(signal + white) - pairings(white),
        filters[:, None] * filters * measure,
        axes=(2, 2),
    )
    # Noise times noise converges too slowly to integrate, but has a closed form. It is doubled
    # because B modes carry as much noise as E modes.
    annuli = np.tile(np.pi * np.diff(theta**2), 2)
    covariance += pairings(white)[..., None] * np.diag(2 / (area * annuli))

    pairs, angles = len(i), len(theta) - 1
    blocks = covariance.reshape(pairs, pairs, 2, angles, 2, angles).transpose(2, 0, 3, 4, 1, 5)
    return blocks.reshape(2 * pairs * angles, -1)


def _annulus_filters(theta: Array) -> Array:
    """J0 and then J4 of ell theta, averaged over each annulus."""
    x = theta[:, None] * _MULTIPOLES
    return np.concatenate(2 * np.diff(bessel_integrals(x), axis=1) / np.diff(x**2, axis=0))
