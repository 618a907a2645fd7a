"""Steps in temperature and resampling, for every sampler that cools weighted points."""

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array

KEPT_FRACTION = 0.4  # of a population's effective size, at each step
_HALVINGS = 18


def effective_size(weights: Array) -> Array:
    """How many independent draws the weights along the last axis are worth (Kish)."""
    return weights.sum(axis=-1) ** 2 / np.sum(weights**2, axis=-1)


def resample(weights: Array, size: int, offset: float = 0.5) -> Array:
    """Row numbers in order, by systematic resampling. A uniform `offset` makes it unbiased."""
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(size) + offset) / size * cumulative[-1])


def next_beta(
    log_likelihood: Array,
    beta: Array | float,
    final: float,
    enough: float,
    *,
    log_weights: Array | float = 0.0,
    least_log_share: float = -40.0,
) -> Array:
    """The inverse temperature, up to `final`, at which the points are still worth `enough` draws.

    Points lie along the last axis, and have `log_weights` at `beta`. Any other axes are separate
    populations. Each goes at least e**`least_log_share` of the way, even if that leaves it less.
    """
    way = np.subtract(final, beta)

    def leaves_enough(log_share: Array) -> Array:
        gains = (way * np.exp(log_share))[..., None] * log_likelihood
        return effective_size(special.softmax(log_weights + gains, axis=-1)) >= enough

    short, long = np.full_like(way, least_log_share), np.zeros_like(way)
    arrives = leaves_enough(long)
    for _ in range(0 if arrives.all() else _HALVINGS):
        middle = (short + long) / 2
        short, long = np.where(leaves_enough(middle), (middle, long), (short, middle))
    return np.where(arrives, final, beta + way * np.exp(short))
