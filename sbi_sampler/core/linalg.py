"""Second moments, and shrinkage that keeps them well conditioned with few rows."""

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of


def moments(rows: Array, weights: Array | None) -> tuple[Array, Array]:
    """Each column's mean and standard deviation."""
    means = np.average(rows, axis=0, weights=weights)
    return means, np.sqrt(np.average((rows - means) ** 2, axis=0, weights=weights))


def second_moment(rows: Array) -> Array:
    return rows.T @ rows / len(rows)


def ledoit_wolf(residuals: Array) -> tuple[Array, float]:
    """Ledoit and Wolf's (2004) covariance of zero-mean rows, and the share that is shrunk."""
    count, size = residuals.shape
    sample = second_moment(residuals)
    level, norm = np.trace(sample) / size, np.vdot(sample, sample)
    distance = norm - size * level**2
    error = (np.mean(np.sum(residuals**2, axis=1) ** 2) - norm) / count
    shrinkage = float(np.clip(error / distance, 0, 1)) if distance > 0 else 1.0
    sample *= 1 - shrinkage
    sample.flat[:: size + 1] += shrinkage * level
    return sample, shrinkage


def symmetric_power(covariance: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * values.clip(1e-14 * values[-1] + 1e-100) ** power) @ vectors.T


def linear_residuals(x: Array, y: Array, root_weights: Array | float = 1.0) -> Array:
    basis = np.column_stack([np.ones(len(x)), x])
    return y - basis @ np.linalg.lstsq(basis * root_weights, y * root_weights)[0]


def normal_log_prob(x: Tensor) -> Tensor:
    """The standard normal's, over the last axis."""
    xp = namespace_of(x)
    if xp is np:
        return -(np.einsum("...i,...i", x, x) + x.shape[-1] * float(np.log(2 * np.pi))) / 2
    import tensorflow_probability as tfp

    zero = xp.zeros_like(x)
    return xp.sum(tfp.distributions.Normal(zero, zero + 1).log_prob(x), -1)
