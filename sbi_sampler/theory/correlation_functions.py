"""Flat-sky shear correlation functions as one matrix product with the power spectra."""

from functools import lru_cache

import numpy as np
from scipy.fft import fht
from scipy.interpolate import CubicSpline
from scipy.special import j1, jv

from sbi_sampler.core.arrays import Array

ARCMIN = np.pi / (180 * 60)
ANGLES = np.geomspace(0.05, 1200, 200) * ARCMIN
BESSEL_ORDERS = (0, 4)  # of xi+ and xi-

# Far wider than any input, so that the periodic ends of FFTLog do not ring.
_FFT_MULTIPOLES = np.geomspace(1e-7, 1e13, 4096)


def correlation_functions(ell: Array, spectra: Array) -> Array:
    """Transform shear power spectra to xi+ and xi-, on the flat sky.

    Parameters
    ----------
    ell
        Rising multipoles, of shape (n_ell,).
    spectra
        Dimensionless C(ell), of shape (..., n_ell). It is taken as constant below `ell`, and to
        fall as ell^-2.5 above.

    Returns
    -------
    Array
        xi+ and then xi-, dimensionless, of shape (2, ..., 200). The last axis is `ANGLES`,
        which is in radians and spans 0.05 to 1,200 arcminutes.
    """
    return np.array([spectra @ _hankel_matrix(tuple(ell), order) for order in BESSEL_ORDERS])


def bessel_integrals(x: Array) -> Array:
    """The indefinite integrals of x J0(x) and of x J4(x), along a new first axis."""
    return np.array([x * j1(x), (x - 8 / x) * j1(x) - 8 * jv(2, x)])


@lru_cache(maxsize=8)
def _hankel_matrix(ell: tuple[float, ...], order: int) -> Array:
    """The transform of each multipole's interpolating function, by FFTLog."""
    step = np.log(_FFT_MULTIPOLES[1] / _FFT_MULTIPOLES[0])
    theta = 1 / _FFT_MULTIPOLES[::-1]
    xi = fht(_weighted_basis(np.array(ell)), step, order) / (2 * np.pi * theta)
    near = (theta > ANGLES[0] / 2) & (theta < ANGLES[-1] * 2)
    return CubicSpline(np.log(theta[near]), xi[:, near], axis=1)(np.log(ANGLES))


def _weighted_basis(ell: Array) -> Array:
    """Rows that spline ell C(ell), with C constant below the samples and as ell^-2.5 above."""
    inside = np.clip(_FFT_MULTIPOLES, ell[0], ell[-1])
    basis = CubicSpline(np.log(ell), np.diag(ell), axis=1)(np.log(inside))
    beyond = _FFT_MULTIPOLES / inside
    return basis * np.where(beyond < 1, beyond, beyond**-1.5)
