"""Smooth functions of the parameters, one for each point of a vector."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import second_moment, symmetric_power
from sbi_sampler.estimators.pointwise.shrinkage import shrunk
from sbi_sampler.estimators.regression.gaussian_process import Expansion
from sbi_sampler.estimators.residuals.noise_covariance import estimate_noise

_MOST_WHITENED = 1000  # points
_SAME_NOISE = 0.1  # the scatter of its logarithm between points


@dataclass(frozen=True)
class Surface:
    """`parts` along an expansion's basis give the `values`. `freedom` is per point."""

    parts: Array
    values: Array
    freedom: float


def fit_surface(expansion: Expansion, targets: Array, hints: Array) -> Surface:
    """Least squares under the expansion's weights, with the noise then shrunk away."""
    basis, root, size = expansion.basis, expansion.root_weights, targets.shape[1]
    level = np.median(targets)  # a constant has no noise to lose, and may dwarf the rest
    weighted = (targets - level) * root
    parts = basis.T @ weighted
    noise = (weighted - basis @ parts) * np.sqrt(len(basis) / (len(basis) - basis.shape[1]))
    sigma = np.sqrt(np.mean(noise**2, axis=0)).clip(1e-9 * np.abs(parts).max(axis=0) + 1e-150)
    if np.log(sigma).std() < min(_SAME_NOISE, 3 / np.sqrt(len(basis))):
        sigma[:] = np.sqrt(np.mean(sigma**2))
    whitening = colouring = None
    white, hints = parts / sigma, hints / sigma
    if size <= _MOST_WHITENED and are_correlated(noise / sigma):
        correlation = estimate_noise(noise / sigma, quick=True)[0]
        whitening, colouring = (symmetric_power(correlation, power) for power in (-0.5, 0.5))
        white, hints = white @ whitening, hints @ whitening

    linear = expansion.linear.shape[1]
    octaves = [linear + linear * (2**k - 1) for k in range(12)]
    white, freedom = shrunk(white, [1, *octaves], hints)
    parts = (white if colouring is None else white @ colouring) * sigma
    parts += basis.T @ root * level
    return Surface(parts, basis @ parts / root, freedom / size)


def are_correlated(standard: Array) -> bool:
    """Whether columns with no mean are, beyond chance."""
    count, size = standard.shape
    tame = np.tanh(standard / 2)
    tame = (tame - tame.mean(axis=0)) / tame.std(axis=0).clip(1e-12)
    squares = count * second_moment(tame)[np.triu_indices(size, 1)] ** 2
    if not len(squares):
        return False
    is_widespread = squares.sum() > 1.1 * len(squares) + 5 * np.sqrt(2 * len(squares))
    return bool(is_widespread or squares.max() > 2 * np.log(len(squares)) + 20)
