"""The axes along which white noise is least Gaussian, by FastICA (Hyvarinen 1999)."""

from dataclasses import replace

import numpy as np
from scipy import stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import second_moment, symmetric_power
from sbi_sampler.estimators.regression.linear_fit import LinearFit

_MOST_ROWS, _ITERATIONS = 10_000, 60
_LEAST_SIGMAS = 7.0  # the axes were chosen to look odd


def with_independent_axes(fit: LinearFit, x: Array, draws: Array) -> LinearFit:
    """The same Gaussian, turned so that each residual's skew and tails can be learned alone."""
    white = _residuals(fit, x, draws)
    white = white @ symmetric_power(second_moment(white), -0.5)
    return replace(fit, whitening=fit.whitening @ independent_axes(white))


def independent_axes(white: Array) -> Array:
    """A rotation, for rows with a unit covariance."""
    white, rotation = white[:_MOST_ROWS], np.eye(white.shape[1])
    for _ in range(_ITERATIONS):
        y, step = white @ rotation, np.zeros_like(rotation)
        radius, soft = np.sqrt(1 + y * y), np.tanh(y)
        # One function finds skew and the other tails, and each counts as much as it finds.
        for values, slopes in ((radius, y / radius), (2 * soft, 2 * (1 - soft**2))):
            gradient = white.T @ values / len(y) - rotation * slopes.mean(axis=0)
            step += gradient * np.sum(gradient * rotation, axis=0)
        left, _, right = np.linalg.svd(step + 1e-9 * rotation)
        rotation = left @ right
    return rotation


def non_gaussian_axes(fit: LinearFit, x: Array, draws: Array) -> Array:
    white = _residuals(fit, x, draws)
    sigmas = np.hypot(stats.skew(white) / 6**0.5, stats.kurtosis(white) / 24**0.5)
    return sigmas * np.sqrt(len(x)) > _LEAST_SIGMAS


def _residuals(fit: LinearFit, x: Array, draws: Array) -> Array:
    return np.concatenate(fit.residuals(draws.transpose(1, 0, 2), x))[:_MOST_ROWS]
