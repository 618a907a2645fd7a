"""Noisy summaries for a method that needs draws, whatever kind of noise the problem has."""

from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.simulation.problem import DeclaredNoise, Problem
from sbi_sampler.simulation.table import Simulations

# Beyond this, further draws of the same simulations teach little.
_ROWS_A_SUMMARY, _LEAST_ROWS, _MOST_DRAWS = 3000, 36_000, 64


def with_a_draw(problem: Problem, data: Simulations) -> Simulations:
    """Its summaries have unit noise, which is cheaper to add after compression."""
    if not isinstance(problem.noise, DeclaredNoise):
        return data
    return replace(data, draws=data.theory[:, None])


def noisy(problem: Problem, summaries: Array, rng: np.random.Generator) -> Array:
    """(simulations, draws of each, summaries), from the summaries of `with_a_draw`."""
    if not isinstance(problem.noise, DeclaredNoise):
        return summaries
    count, _, size = summaries.shape
    rows = max(_ROWS_A_SUMMARY * size, _LEAST_ROWS)
    pairs = int(np.clip(rows // (2 * count), 1, _MOST_DRAWS // 2))
    noise = rng.standard_normal((count, pairs, size))
    return summaries + np.hstack([noise, -noise])  # opposite draws leave the mean exact
