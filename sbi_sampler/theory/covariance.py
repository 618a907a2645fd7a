"""Checks on a covariance that a user supplies."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

# Published matrices are symmetric only to the accuracy of their integrals: 0.017 for KiDS-1000.
_CORRELATION_ASYMMETRY = 0.05


def checked_covariance(matrix: Array, source: str) -> Array:
    """`matrix` with its lower triangle mirrored, as CosmoSIS's Gaussian likelihood reads it."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise SbiError(f"The covariance in {source} has shape {matrix.shape}, and is not square.")
    if not np.isfinite(matrix).all():
        raise SbiError(f"The covariance in {source} holds NaN or infinite values.")
    sigma = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > _CORRELATION_ASYMMETRY * np.outer(sigma, sigma)).any():
        raise SbiError(f"The covariance in {source} is not symmetric.")
    symmetric = np.tril(matrix) + np.tril(matrix, -1).T
    try:
        np.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        raise SbiError(f"The covariance in {source} is not positive definite.") from None
    return symmetric
