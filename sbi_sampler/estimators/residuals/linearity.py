"""How far simulations are from a line with Gaussian noise."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import linear_residuals, second_moment, symmetric_power

_MOST_SKEW_ROWS = 1500


def non_linearity(x: Array, draws: Array, *, is_noise_free: bool) -> float:
    """The r.m.s. length of the mean's departure from the best line, in sigmas of the noise.

    Noise-free vectors must be whitened. With one noisy draw each, only curvature can be seen.
    """
    (rows, count, size), averages = draws.shape, draws.mean(axis=1)
    x = (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300)
    departures, freedom = linear_residuals(x, averages), max(rows - x.shape[1] - 1, 1)
    if is_noise_free:
        return float(np.sqrt(np.sum(departures**2) / freedom))
    if count > 1:
        noise = second_moment((draws - averages[:, None]).reshape(-1, size)) * count / (count - 1)
        excess = np.sum((departures @ symmetric_power(noise, -0.5)) ** 2) / freedom - size / count
        return float(np.sqrt(max(excess, 0)))
    first, second = np.triu_indices(x.shape[1])
    affordable = np.argsort(second - first, kind="stable")[: freedom // 2]  # squares come first
    curves = x[:, first[affordable]] * x[:, second[affordable]]
    rest = linear_residuals(np.c_[x, curves], averages)
    noise = rest.T @ rest / max(freedom - len(affordable) - size - 1, 1)
    explained = np.sum(((departures - rest) @ symmetric_power(noise, -0.5)) ** 2)
    return float(np.sqrt(max(explained - size * len(affordable), 0) / freedom))


def skewness(white: Array) -> float:
    """Mardia's: the root of the sum of all squared third moments, less what chance gives."""
    white = white[:_MOST_SKEW_ROWS]
    cubes = (white @ white.T) ** 3
    return float(np.sqrt(max(cubes.sum() - np.trace(cubes), 0) / (cubes.size - len(white))))
