"""The derivatives that score compression needs: from simulations, or from a mean model."""

import itertools

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.simulation.compression import ScoreCompression
from sbi_sampler.simulation.derivatives import Derivatives, evaluations_needed, finite_differences
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Plan
from sbi_sampler.simulation.table import MATCHED


def simulated_derivatives(
    problem: Problem, campaign: Campaign, round_number: int, point: Array, spare: int = 0
) -> Plan[Derivatives | None]:
    """Finite differences of the theory or, without one, of draws that share a seed.

    None if the budget, less `spare`, does not cover them.
    """
    prefix = "derivatives" if problem.simulated.with_theory else f"{MATCHED} derivatives"
    attempts = itertools.count(1)
    purpose = f"{prefix} {next(attempts)}"

    def can_afford(count: int) -> bool:
        return campaign.is_planned(round_number, purpose) or count <= campaign.remaining - spare

    def evaluate(points: Array) -> Plan[Array]:
        nonlocal purpose
        vectors = np.full((len(points), len(problem.observation)), np.nan)
        outcomes = yield from campaign.simulate(round_number, purpose, lambda: points)
        for row, outcome in zip(vectors, outcomes, strict=True):
            if outcome.theory is not None:
                row[:] = outcome.theory
            elif outcome.draws is not None:
                row[:] = outcome.draws[0]
        purpose = f"{prefix} {next(attempts)}"
        return vectors

    if not can_afford(evaluations_needed(problem.prior)):
        return None
    if campaign.is_planned(round_number, purpose):
        point = campaign.store.batches[round_number, purpose].requests[-1].theta
    scale = np.abs(problem.observation) + np.median(np.abs(problem.observation)) + 1e-300
    whiten = problem.gaussian.whiten if problem.gaussian else lambda vectors: vectors / scale
    step = problem.compression.step
    return (yield from finite_differences(evaluate, problem.prior, point, whiten, step, can_afford))


def modelled_compression(
    whitened_model: BatchFunction, prior: Prior, point: Array, noise: GaussianNoise
) -> ScoreCompression:
    """Score compression at `point`, at no cost in simulations."""
    steps = np.diag(1e-3 * prior.std)
    ahead, behind = np.minimum(point + steps, prior.upper), np.maximum(point - steps, prior.lower)
    vectors = noise.colour(whitened_model(np.vstack([ahead, behind, point])))
    difference = vectors[: len(prior)] - vectors[len(prior) : -1]
    jacobian = difference / np.diag(ahead - behind)[:, None]
    return ScoreCompression(point, vectors[-1], jacobian, noise, prior.std)
