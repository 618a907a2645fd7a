"""The covariance that a likelihood really uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.gaussian_likelihood import GaussianLikelihood
from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.running import require_written, state_of
from sbi_sampler.runs.layout import Key
from sbi_sampler.simulation.noise import GaussianNoise

_ROUNDING = 1e-6
# A direction that the likelihood ignores gets 10,000 times its declared noise.
_LEAST_WEIGHT = 1e-8


def read_matrices(block: DataBlock, keys: Sequence[Key]) -> Array | None:
    """The matrices of `keys` along a diagonal."""
    require_written(block, keys)
    return linalg.block_diag(*(block[key] for key in keys)).astype(float) if keys else None


def noise_in_use(
    covariance: Array | None, inverse: Array | None, size: int, name: str
) -> GaussianNoise:
    """The noise of `inverse` where that is not the inverse of `covariance`. Either may be None.

    Likelihoods put Hartlap's factor and analytic marginalisation into the inverse alone.
    `size` is the length of the data, and `name` is for errors.
    """
    if covariance is None:
        assert inverse is not None
        covariance = _units_of(inverse, size, name)
    noise = GaussianNoise(covariance, size, name)
    if inverse is None or np.shape(inverse) != (size, size) or not np.isfinite(inverse).all():
        return noise
    weights = noise.colour(np.eye(size)) @ (inverse + inverse.T) / 2 @ noise.colour(np.eye(size)).T
    if np.abs(weights - np.eye(size)).max() < _ROUNDING:
        return noise
    values, axes = np.linalg.eigh(weights)
    if values[0] < -_ROUNDING:
        raise SbiError(f"The inverse covariance of {name} is not positive definite.")
    root = noise.colour((axes / np.sqrt(values.clip(_LEAST_WEIGHT))).T)
    return GaussianNoise(root.T @ root, size, name)


def factor_in_inverse(declared: Array | None, in_use: Array | None) -> float:
    """What multiplies the whole inverse, as Hartlap's does. Marginalising lowers only a part."""
    if declared is None or in_use is None or np.allclose(declared, in_use, _ROUNDING, 0):
        return 1.0
    noise = GaussianNoise(in_use)
    return float(np.linalg.eigvalsh(noise.whiten(noise.whiten(declared).T))[-1])


def _units_of(inverse: Array, size: int, name: str) -> Array:
    """A diagonal covariance on the scale of `inverse`, which may be singular."""
    if inverse.shape != (size, size):
        shape = " x ".join(map(str, inverse.shape))
        raise SbiError(f"The inverse covariance of {name} is {shape}, but there are {size} points.")
    weights = np.diag(inverse)
    if not (np.isfinite(inverse).all() and (weights > 0).any()):
        raise SbiError(f"The inverse covariance of {name} is not finite, or not positive.")
    return np.diag(1 / np.where(weights > 0, weights, np.median(weights[weights > 0])))


def held_gaussian(module: Any) -> tuple[Array, Array, Array | None] | None:
    """The data, covariance and inverse that a module loaded at set-up, if it shows them."""
    state = state_of(module)
    if isinstance(state, GaussianLikelihood) and state.constant_covariance:
        held = [getattr(state, name, None) for name in ("data_y", "cov", "inv_cov")]
    elif isinstance(state, dict):
        held = [state.get(name) for name in ("data", "covariance", "inv_covariance")]
    else:
        return None
    data, covariance, inverse = (a if isinstance(a, np.ndarray) else None for a in held)
    if data is None or covariance is None or covariance.ndim != 2 or data.dtype.kind not in "fiu":
        return None
    return np.ravel(data).astype(float), covariance, inverse
