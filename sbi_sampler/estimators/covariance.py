"""Covariance estimates that stay well conditioned with few rows."""

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array


def shrunk_to_identity(residuals: Array) -> Array:
    return _ledoit_wolf(residuals)[0]


def _ledoit_wolf(residuals: Array) -> tuple[Array, float]:
    """Ledoit and Wolf's (2004) estimate from zero-mean rows, and the share that is shrunk."""
    count, size = residuals.shape
    sample = second_moment(residuals)
    target = np.trace(sample) / size * np.eye(size)
    distance = np.sum((sample - target) ** 2)
    error = (np.mean(np.sum(residuals**2, axis=1) ** 2) - np.sum(sample**2)) / count
    shrinkage = min(1.0, error / distance) if distance > 0 else 1.0
    return shrinkage * target + (1 - shrinkage) * sample, shrinkage


def symmetric_power(covariance: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * values.clip(1e-14 * values[-1] + 1e-100) ** power) @ vectors.T


def estimate_noise(residuals: Array) -> tuple[Array, Array]:
    """A shrunk covariance, and the residuals enlarged to act like ones that it has not seen.

    Whitened by their own covariance, rows look too small. Dividing each by one minus its leverage
    gives what leaving it out of the covariance would.
    """
    scale = np.sqrt(np.mean(residuals**2, axis=0))
    scale = np.where(scale > 0, scale, 1.0)
    standard = residuals / scale
    correlation, shrinkage = _ledoit_wolf(standard)
    correlation += 1e-10 * np.eye(len(scale))
    factor = linalg.cholesky(correlation, lower=True)
    distances = np.sum(linalg.solve_triangular(factor, standard.T, lower=True) ** 2, axis=0)
    leverage = (1 - shrinkage) * distances / len(residuals)
    return correlation * np.outer(scale, scale), residuals / (1 - leverage).clip(1e-3)[:, None]


def second_moment(rows: Array) -> Array:
    return rows.T @ rows / len(rows)


def linear_residuals(x: Array, y: Array, root_weights: Array | float = 1.0) -> Array:
    basis = np.column_stack([np.ones(len(x)), x])
    return y - basis @ np.linalg.lstsq(basis * root_weights, y * root_weights)[0]
