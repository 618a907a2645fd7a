"""Further draws of some parameters, at fixed values of the rest."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import Target
from sbi_sampler.sampling.smc import Population

_SWEEPS = 60
_MOST_CROSSED = 10  # with more fixed parameters, only their squares are fitted


def conditional_draws(
    target: Target, population: Population, theta: Array, free: Array, rng: np.random.Generator
) -> Array:
    """Rows of `theta`, whose `free` columns are drawn again from what `population` follows.

    The moves keep a Gaussian about a quadratic in the fixed columns, which follows a bent ridge.
    """
    prior, fixed = target.prior, np.setdiff1d(np.arange(theta.shape[1]), free)
    normal, middle = prior.to_normal(theta), population.normal[:, fixed].mean(axis=0)
    basis, values = _quadratic(population.normal[:, fixed] - middle), population.normal[:, free]
    coefficients = np.linalg.lstsq(basis, values)[0]
    _, spreads, axes = np.linalg.svd(values - basis @ coefficients, full_matrices=False)
    spreads = spreads.clip(1e-12) / np.sqrt(len(values))
    centres = _quadratic(normal[:, fixed] - middle) @ coefficients

    def rows_and_weights(white: Array) -> tuple[Array, Array]:
        normal[:, free] = centres + white * spreads @ axes
        rows = theta.copy()  # exactly, or the slow modules would see another point
        rows[:, free] = prior.from_normal(normal)[:, free]
        squares = np.sum(white**2 - normal[:, free] ** 2, axis=1)
        log_weights = population.beta * target.log_likelihood(rows) + squares / 2
        return rows, np.nan_to_num(log_weights, nan=-1e300, neginf=-1e300)

    white = (normal[:, free] - centres) @ axes.T / spreads
    (rows, log_weights), angle = rows_and_weights(white), np.full((len(theta), 1), 0.7)
    for _ in range(_SWEEPS):
        tried = np.cos(angle) * white + np.sin(angle) * rng.standard_normal(white.shape)
        new_rows, new_weights = rows_and_weights(tried)
        accept = -rng.standard_exponential(len(rows)) < new_weights - log_weights
        white[accept], rows[accept] = tried[accept], new_rows[accept]
        log_weights[accept] = new_weights[accept]
        angle = np.minimum(angle * np.exp(0.5 * (accept[:, None] - 0.3)), np.pi / 2)
    return rows


def _quadratic(x: Array) -> Array:
    first, second = np.triu_indices(x.shape[1])
    products = x[:, first] * x[:, second] if x.shape[1] <= _MOST_CROSSED else x**2
    return np.c_[np.ones(len(x)), x, products]
