"""Weighted draws from the posteriors of many mock observations at once.

Each posterior gets a proposal from a short annealing that never sees the true parameters. The truth
then joins the draws, with its own importance weight. Under a calibrated posterior its weighted rank
is then uniform, however poor the proposal: a hard posterior costs power, not false alarms.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.sampling.tempering import KEPT_FRACTION, effective_size, next_beta, resample

# Observation numbers and points, a row each, give the log-prior and the log-likelihood.
type LogDensities = Callable[[Array, Array], tuple[Array, Array]]

_DRAWS = 512
_WANTED_SIZE = 50.0  # effective draws of the median observation
_MOST_DRAWS, _MOST_NUMBERS = 3000, 40_000  # of each observation
_SWEEPS = 4
_MOST_STAGES = 20
_DEGREES_OF_FREEDOM = 10.0


@dataclass(frozen=True)
class Draws:
    """`points` is (observations, draws, parameters). Each observation's draw 0 is its truth."""

    points: Array
    weights: Array
    log_density: Array

    @property
    def effective_size(self) -> float:
        return float(np.median(effective_size(self.weights)))


def draw_posteriors(
    log_densities: LogDensities, prior_draws: Array, truths: Array, rng: np.random.Generator
) -> Draws:
    count, size = truths.shape

    def evaluate(rows: Array, points: Array) -> Array:
        parts = log_densities(np.repeat(rows, points.shape[1]), points.reshape(-1, size))
        return np.nan_to_num(np.reshape(parts, (2, len(rows), -1)), nan=-1e30, neginf=-1e30)

    start = prior_draws[rng.integers(len(prior_draws), size=(count, max(64, 10 * size)))]
    proposals = _Proposals(_anneal(evaluate, start, rng))

    def weighed(points: Array) -> tuple[Array, Array, Array]:
        log_density = evaluate(np.arange(count), points).sum(axis=0)
        return points, log_density - proposals.log_prob(points), log_density

    first = weighed(proposals.sample(_DRAWS, rng))
    parts = [weighed(truths[:, None]), first]
    wanted = _DRAWS * _WANTED_SIZE / np.median(effective_size(special.softmax(first[1], axis=1)))
    if (more := int(min(wanted, _MOST_DRAWS, _MOST_NUMBERS / size)) - _DRAWS) > 0:
        parts.append(weighed(proposals.sample(more, rng)))
    points, log_weights, log_density = (np.concatenate(p, 1) for p in zip(*parts, strict=True))
    return Draws(points, special.softmax(log_weights, axis=1), log_density)


class _Proposals:
    """A Student-t for each observation's particles."""

    def __init__(self, particles: Array) -> None:
        _, count, size = particles.shape
        self._means = particles.mean(axis=1, keepdims=True)
        centred = particles - self._means
        scatter = centred.transpose(0, 2, 1) @ centred / count
        # The observations' posteriors are alike, so each borrows a little from the rest.
        share = size / (size + count)
        scatter = (1 - share) * scatter + share * np.mean(scatter, axis=0) + 1e-14 * np.eye(size)
        self._factors = np.linalg.cholesky(scatter).transpose(0, 2, 1)

    def sample(self, draws: int, rng: np.random.Generator) -> Array:
        count, _, size = self._means.shape
        scales = np.sqrt(
            rng.chisquare(_DEGREES_OF_FREEDOM, (count, draws, 1)) / _DEGREES_OF_FREEDOM
        )
        return self._means + (rng.standard_normal((count, draws, size)) / scales) @ self._factors

    def log_prob(self, points: Array) -> Array:
        """Up to a constant for each observation."""
        white = (points - self._means) @ np.linalg.inv(self._factors)
        distance = np.sum(white**2, axis=-1) / _DEGREES_OF_FREEDOM
        return -(_DEGREES_OF_FREEDOM + points.shape[-1]) / 2 * np.log1p(distance)


def _anneal(
    evaluate: Callable[[Array, Array], Array], points: Array, rng: np.random.Generator
) -> Array:
    count, particles, size = points.shape
    values, betas = evaluate(np.arange(count), points), np.zeros(count)
    for _ in range(_MOST_STAGES):
        rows = np.flatnonzero(betas < 1)
        if not len(rows):
            break
        following = next_beta(values[1, rows], betas[rows], 1.0, KEPT_FRACTION * particles)
        weights = special.softmax((following - betas[rows])[:, None] * values[1, rows], axis=1)
        betas[rows], chosen = following, np.array([resample(row, particles) for row in weights])
        here, at_here = points[rows[:, None], chosen], values[:, rows[:, None], chosen]

        for sweep in range(_SWEEPS):
            proposals = _Proposals(here)
            there = proposals.sample(particles, rng)
            if sweep % 2:
                odds = proposals.log_prob(here) - proposals.log_prob(there)
            else:
                lengths = np.exp(0.7 * rng.standard_normal((len(rows), particles, 1)))
                jumps = (there - proposals.sample(particles, rng)) * lengths / np.sqrt(size)
                there, odds = here + jumps, np.zeros((len(rows), particles))
            at_there = evaluate(rows, there)
            change = at_there - at_here
            odds += change[0] + betas[rows, None] * change[1]
            accept = -rng.standard_exponential(odds.shape) < odds
            here = np.where(accept[..., None], there, here)
            at_here = np.where(accept, at_there, at_here)
        points[rows], values[:, rows] = here, at_here
    return points
