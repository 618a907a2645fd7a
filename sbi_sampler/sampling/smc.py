"""Sequential Monte Carlo: a population cooled from the prior to the posterior.

Particles live in the space where the prior is a standard normal, so none can leave the prior.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.target import Target
from sbi_sampler.sampling.moves import Moves
from sbi_sampler.sampling.tempering import KEPT_FRACTION, effective_size, next_beta, resample

log = logging.getLogger(__name__)

_MOST_STAGES = 5000  # a posterior far out in its prior takes a few for each sigma
_PASSING_SWEEPS, _FINAL_SWEEPS = 10, 60
_MOST_PASSES, _MOST_DRIFT = 8, 5.0  # in standard errors of a mean
_LEAST_CARRIED = 0.25  # of the effective size


@dataclass(frozen=True)
class Population:
    """Equally weighted draws from prior x likelihood**beta, whose integral is about e**log_z."""

    normal: Array
    theta: Array
    log_likelihood: Array
    beta: float
    log_z: float = 0.0

    def take(self, rows: Array) -> Population:
        arrays = self.normal[rows], self.theta[rows], self.log_likelihood[rows]
        return Population(*arrays, self.beta, self.log_z)


def draw_from_prior(target: Target, size: int, rng: np.random.Generator) -> Population:
    return _evaluate(target, rng.standard_normal((size, len(target.prior))), 0.0)


def cool(
    target: Target, population: Population, beta: float, rng: np.random.Generator
) -> Population:
    """Bring `population` to the inverse temperature `beta`."""
    if not np.isfinite(population.log_likelihood).any():
        raise SbiError("The learned likelihood is zero everywhere in the prior.")
    for _ in range(_MOST_STAGES):
        if population.beta >= beta:
            return population
        values = population.log_likelihood[np.isfinite(population.log_likelihood)]
        enough = KEPT_FRACTION * len(values)
        following = float(next_beta(values, population.beta, beta, enough, least_log_share=-700))
        gains = (following - population.beta) * population.log_likelihood
        log_z = population.log_z + special.logsumexp(gains) - np.log(len(gains))
        chosen = population.take(resample(special.softmax(gains), len(gains), rng.random()))
        chosen = replace(chosen, beta=following, log_z=log_z)
        if following < beta:
            population = _mix(target, chosen, rng, memory=0.25, most_sweeps=_PASSING_SWEEPS)[0]
        else:
            population = _settle(target, chosen, rng, memory=0.25, most_sweeps=_FINAL_SWEEPS)[0]
    raise SbiError("The learned likelihood is too sharp to sample.")


def carried_over(
    target: Target, population: Population, rng: np.random.Generator
) -> Population | None:
    """A `population` of an earlier likelihood, for this one. None if they differ too much."""
    now = _evaluate(target, population.normal, population.beta)
    gains = now.beta * (now.log_likelihood - population.log_likelihood)
    if not effective_size(weights := special.softmax(gains)) > _LEAST_CARRIED * len(gains):
        return None
    log_z = population.log_z + special.logsumexp(gains) - np.log(len(gains))
    chosen = replace(now.take(resample(weights, len(gains), rng.random())), log_z=log_z)
    return _settle(target, chosen, rng, memory=0.25, most_sweeps=_FINAL_SWEEPS)[0]


def independent_draws(
    target: Target, population: Population, size: int, rng: np.random.Generator
) -> Population:
    """`size` rows, moved until they have forgotten the particles that they were copied from."""
    rows = resample(np.ones(len(population.theta)), size, rng.random())
    # Two copies of a particle end up correlated by the square of this memory.
    memory = max(0.08, 3.5 / np.sqrt(size))
    draws, mixed = _settle(target, population.take(rows), rng, memory, most_sweeps=800)
    if not mixed:
        log.warning("The posterior is hard to sample: some rows are not fully independent.")
    return draws.take(rng.permutation(size))


def _settle(
    target: Target, start: Population, rng: np.random.Generator, memory: float, most_sweeps: int
) -> tuple[Population, bool]:
    """Mix again while that moves the whole population, which had then lagged behind its target."""
    for _ in range(_MOST_PASSES):
        current, mixed = _mix(target, start, rng, memory, most_sweeps)
        distinct = len(np.unique(start.normal[:, 0]))
        shifts = (current.normal - start.normal).mean(axis=0) / current.normal.std(axis=0).clip(
            1e-300
        )
        if np.abs(shifts).max() < _MOST_DRIFT / np.sqrt(distinct):
            return current, mixed
        start = current
    return current, False


def _mix(
    target: Target, start: Population, rng: np.random.Generator, memory: float, most_sweeps: int
) -> tuple[Population, bool]:
    """Metropolis sweeps until the correlation with `start` falls below `memory`."""
    # A fit to a particle's own half would favour it, and so empty the tails. Copies lie together.
    halves = np.array_split(start.normal, 2)
    moves = [Moves(target.prior, *pair, rng) for pair in zip(halves, halves[::-1], strict=True)]
    current = start
    for _ in range(most_sweeps):
        normal, odds = map(np.concatenate, zip(*(half.propose() for half in moves), strict=True))
        current, accepted = _metropolis(target, current, normal, odds, rng)
        for half, own in zip(moves, np.array_split(accepted, 2), strict=True):
            half.settle(own)
        stuck = np.all(current.normal == start.normal, axis=1).mean()
        if stuck < memory / 20 and _largest_correlation(start, current) < memory:
            return current, True
    return current, False


def _metropolis(
    target: Target, current: Population, normal: Array, correction: Array, rng: np.random.Generator
) -> tuple[Population, Array]:
    proposed = _evaluate(target, normal, current.beta)
    log_ratio = current.beta * (proposed.log_likelihood - current.log_likelihood) + correction
    log_ratio += (np.sum(current.normal**2, axis=1) - np.sum(normal**2, axis=1)) / 2
    accept = -rng.standard_exponential(len(normal)) < log_ratio
    return Population(
        np.where(accept[:, None], normal, current.normal),
        np.where(accept[:, None], proposed.theta, current.theta),
        np.where(accept, proposed.log_likelihood, current.log_likelihood),
        current.beta,
        current.log_z,
    ), accept


def _evaluate(target: Target, normal: Array, beta: float) -> Population:
    theta = target.prior.from_normal(normal)
    values = target.log_likelihood(theta)
    return Population(normal, theta, np.where(np.isfinite(values), values, -np.inf), beta)


def _largest_correlation(before: Population, after: Population) -> float:
    a, b = (np.column_stack([p.normal, p.log_likelihood]) for p in (before, after))
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    norms = np.sqrt(np.sum(a * a, axis=0) * np.sum(b * b, axis=0))
    return float(np.max(np.sum(a * b, axis=0) / norms.clip(1e-300)))
