"""Checks on a covariance that a user supplies.

Only its lower triangle is used, as in CosmoSIS's Gaussian likelihood.
"""

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

# Published matrices are symmetric only to the accuracy of their integrals: 0.017 for KiDS-1000.
_MOST_ASYMMETRY = 0.05


def checked_factor(covariance: Array, name: str, size: int | None = None) -> Array:
    """The lower Cholesky factor of the covariance of `name`, which has `size` points."""
    if covariance.shape != (size or len(covariance),) * 2:
        shape = " x ".join(map(str, covariance.shape))
        expected = f"there are {size} points" if size else "it must be square"
        raise SbiError(f"The covariance of {name} is {shape}, but {expected}.")
    if not np.isfinite(covariance).all():
        raise SbiError(f"The covariance of {name} holds a NaN or an infinity.")
    try:
        factor = linalg.cholesky(covariance, lower=True, check_finite=False)
    except linalg.LinAlgError:
        raise SbiError(f"The covariance of {name} is not positive definite.") from None
    sigma = np.sqrt(np.diag(covariance))
    if (np.abs(covariance - covariance.T) / sigma > _MOST_ASYMMETRY * sigma[:, None]).any():
        raise SbiError(f"The covariance of {name} is not symmetric.")
    return factor


def checked_covariance(matrix: Array, name: str) -> Array:
    """`matrix` with its lower triangle mirrored."""
    checked_factor(matrix, name)
    return np.tril(matrix) + np.tril(matrix, -1).T
