"""Calibrate an estimate on simulations that it never saw."""

import numpy as np

from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.checks.design_density import fit_design_density
from sbi_sampler.checks.many_posteriors import Draws, draw_posteriors
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.sampling import smc
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations

OBSERVATIONS = 200
_MOST_OBSERVATIONS, _MOST_CANDIDATES = 600, 5000
_RANKS = 2400  # over all parameters, for a width error of 1.5%


def calibrate(
    problem: Problem,
    estimate: Estimate,
    fresh: Simulations,
    rng: np.random.Generator,
    *,
    everywhere: bool = False,
) -> Calibration | None:
    """None if it is not known how the `fresh` points were drawn."""
    found = mock_posteriors(problem, estimate, fresh, rng, everywhere=everywhere)
    return Calibration.of(*found, rng) if found else None


def mock_posteriors(
    problem: Problem,
    estimate: Estimate,
    fresh: Simulations,
    rng: np.random.Generator,
    *,
    everywhere: bool = False,
) -> tuple[Draws, Array, Array] | None:
    """Their draws, draws from the prior that they assume, and the simulation behind each."""
    prior, model, target = problem.prior, estimate.model, estimate.proposals[0].target
    fresh = fresh.take(slice(_MOST_CANDIDATES))
    ladder = [smc.draw_from_prior(target, len(estimate.posterior.theta), rng)]
    ladder += [step.population for step in estimate.proposals if not step.doubts_edge]
    design = fit_design_density(target, model.log_success, ladder, fresh.theta, rng)
    if design is None:
        return None

    count = OBSERVATIONS
    if not problem.declared:  # no exact check will follow
        count = min(max(_RANKS // len(prior), count), _MOST_OBSERVATIONS)
    # Where simulations are few, each gives several noise draws if it can.
    mocks = problem.mock_observations(fresh, -(-count // len(fresh)), rng)
    rows, vectors = np.repeat(np.arange(len(fresh)), mocks.shape[1]), np.concatenate(mocks)
    summaries = model.likelihood.summary(vectors)
    # A choice that looks only at the data leaves a calibrated posterior calibrated.
    distances = np.sum((summaries - model.likelihood.observed) ** 2, axis=1)
    chosen = np.argsort(rng.random(len(rows)) if everywhere else distances)[:count]
    rows, summaries = rows[chosen], summaries[chosen]

    def log_densities(observations: Array, normal: Array) -> tuple[Array, Array]:
        parts = []
        for chunk in np.array_split(np.arange(len(normal)), 1 + len(normal) // 4096):
            theta = prior.from_normal(normal[chunk])
            log_likelihood = model.likelihood.density.log_prob(
                summaries[observations[chunk]], theta
            )
            parts.append((normal_log_prob(normal[chunk]) + design.log_ratio(theta), log_likelihood))
        log_prior, log_likelihood = np.concatenate(parts, axis=1)
        return log_prior, log_likelihood

    draws = draw_posteriors(
        log_densities, design.particles, prior.to_normal(fresh.theta[rows]), rng
    )
    return draws, design.particles, rows
