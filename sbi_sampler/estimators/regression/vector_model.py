"""A mean model of a whole noise-free data vector."""

from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.regression.gaussian_process import (
    GaussianProcess,
    bent,
    fit_gaussian_process,
)
from sbi_sampler.simulation.table import nearest_rows

_MOST_DIRECTIONS = 80
_MOST_BASIS_ROWS = 1000
# A direction that moves less than this, in noise sigmas, changes the log-likelihood as little.
_LEAST_VARIATION = 1e-3
_GOOD_ENOUGH = 0.03


@dataclass(frozen=True)
class VectorModel:
    """Predicts whitened vectors as `centre` plus components along orthonormal `directions`."""

    prior: Prior
    centre: Array
    directions: Array
    process: GaussianProcess

    def components(self, theta: Tensor) -> Tensor:
        return self.process(self.prior.standardise(theta))

    def __call__(self, theta: Tensor) -> Tensor:
        return self.components(theta) @ self.directions + self.centre


def fit_vector_model(
    prior: Prior,
    theta: Array,
    vectors: Array,
    remoteness: Array,
    previous: VectorModel | None = None,
    scores: Array | None = None,
    *,
    runs: Array | None = None,
    may_crease: bool = False,
) -> VectorModel:
    """Model the `scores` directions, and every other one in which `vectors` move near the peak."""
    centre, directions = principal_directions(vectors, remoteness, len(prior), scores)
    x, y = prior.standardise(theta), vectors @ directions.T - directions @ centre
    near, earlier = nearest_rows(remoteness, len(prior)), previous.process if previous else None

    def fit(bends: Array | None) -> GaussianProcess:
        start = earlier.kernel if earlier and (earlier.bends is None) == (bends is None) else None
        process = fit_gaussian_process(
            bent(x, bends),
            y,
            remoteness,
            noisy=False,
            start=start,
            runs=runs,
            may_crease=may_crease,
        )
        return replace(process, bends=bends)

    def error(process: GaussianProcess) -> float:
        return float(np.mean(np.linalg.norm(process.held_out_residuals[near], axis=1)))

    # Theories are often near a power of a positive parameter, which is smoother in its logarithm.
    process, bends = fit(earlier.bends if earlier else None), prior.logarithmic_bends
    if bends.any() and error(process) > _GOOD_ENOUGH:
        process = min(process, fit(bends if process.bends is None else None), key=error)
    return VectorModel(prior, centre, directions, process)


def principal_directions(
    vectors: Array,
    remoteness: Array,
    dimensions: int,
    leading: Array | None = None,
    least: float = _LEAST_VARIATION,
    most: int = _MOST_DIRECTIONS,
) -> tuple[Array, Array]:
    """The centre near the peak, and `leading` followed by the directions of most spread."""
    near = np.argsort(remoteness, kind="stable")[:_MOST_BASIS_ROWS]
    weights = 1 / (1 + (remoteness[near] / dimensions) ** 2)
    centre = np.average(vectors[near], axis=0, weights=weights)
    rows = (vectors[near] - centre) * np.sqrt(weights / weights.sum())[:, None]
    leading = np.empty((0, len(centre))) if leading is None else leading
    _, spreads, further = np.linalg.svd(rows - rows @ leading.T @ leading, full_matrices=False)
    count = min(max(np.sum(spreads > least), not len(leading)), most)
    return centre, np.vstack([leading, further[:count]])
