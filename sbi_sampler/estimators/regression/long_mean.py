"""A mean model of long noisy vectors.

It is linear, and curves only within the few directions that the linear part moves in. In the many
others a smooth model would fit noise.
"""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.regression.gaussian_process import fit_gaussian_process


def fit_long_mean(x: Array, white: Array, remoteness: Array) -> tuple[BatchFunction, Array]:
    """The model, and residuals that scatter as the noise does."""
    centre = x.mean(axis=0)
    basis = np.column_stack([np.ones(len(x)), x - centre])
    coefficients = np.linalg.lstsq(basis, white)[0]
    directions = np.linalg.svd(coefficients[1:], full_matrices=False)[2]
    residuals = white - basis @ coefficients
    along = residuals @ directions.T
    process = fit_gaussian_process(x, along, remoteness, noisy=True)

    def model(points: Array) -> Array:
        return coefficients[0] + (points - centre) @ coefficients[1:] + process(points) @ directions

    across = (residuals - along @ directions) * np.sqrt(len(x) / max(len(x) - basis.shape[1], 1))
    return model, across + process.noise_residuals @ directions


def unseen_by_slopes(x: Array, white: Array, draws: Array) -> Array:
    """`draws`, moved to have the scores that slopes fitted without their own simulation would give.

    `white` holds each simulation's mean draw. Slopes lean towards the noise that they were fitted
    to, which would make those same rows look too informative.
    """
    basis = np.column_stack([np.ones(len(x)), x - x.mean(axis=0)])
    influence = np.linalg.pinv(basis)
    coefficients = influence @ white
    fitted, slopes = basis @ coefficients, coefficients[1:]
    inverse, residuals = np.linalg.pinv(slopes), white - fitted
    across = residuals - residuals @ inverse @ slopes
    freedom = (1 - np.sum(basis * influence.T, axis=1)).clip(1e-3)
    overlaps = np.einsum("sp,sdp->sd", across, draws - fitted[:, None]) / freedom[:, None]
    return draws - overlaps[..., None] * (influence[1:].T @ inverse.T)[:, None]
