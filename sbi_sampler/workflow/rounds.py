"""The run itself: simulate, learn, and move the next simulations towards the posterior."""

import itertools
import logging
import time
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.peak import find_peak
from sbi_sampler.simulation.design import latin_hypercube
from sbi_sampler.simulation.records import Executor
from sbi_sampler.simulation.store import Store
from sbi_sampler.workflow.campaign import DESIGN, Campaign, Simulations
from sbi_sampler.workflow.corrections import fit_corrections, fit_log_success
from sbi_sampler.workflow.derived_columns import derived_columns
from sbi_sampler.workflow.gaussian_learner import GaussianLearner
from sbi_sampler.workflow.learner import Focus, Learned, Learner
from sbi_sampler.workflow.noisy_learner import NoisyLearner
from sbi_sampler.workflow.paper_learner import PaperLearner
from sbi_sampler.workflow.posterior import Posterior, Round
from sbi_sampler.workflow.problem import Problem
from sbi_sampler.workflow.schedule import Tempering, require_budget
from sbi_sampler.workflow.settings import Settings

log = logging.getLogger(__name__)

_BATCH_TRIAL_SHARE = 0.7


@dataclass(frozen=True)
class _Estimate:
    """One round's likelihood, with particles at each of the proposal's temperatures and at 1."""

    learned: Learned
    target: Target
    proposals: list[tuple[smc.Population, float]]
    posterior: smc.Population
    focus: Focus
    last_index: int


def run_rounds(problem: Problem, settings: Settings, store: Store, executor: Executor) -> Posterior:
    learner = _choose_learner(problem, settings)
    schedule, prior = learner.schedule, problem.prior
    campaign = Campaign(store, executor, settings.seed, schedule.budget(settings))
    if not campaign.is_planned(0, DESIGN):
        require_budget(settings, len(prior), campaign.spent + 2 * schedule.reserve + schedule.least)

    history: list[Round] = []
    estimate: _Estimate | None = None
    done = 0
    for number in itertools.count():
        started = time.monotonic()
        learner.prepare(number, estimate.focus if estimate else None, campaign)
        size = schedule.round_size(number, done, campaign.remaining, settings)
        if size > 0 or campaign.is_planned(number, DESIGN):
            source = estimate if settings.mode == "active" else None
            _simulate(campaign, number, size, source, problem, settings)
        data = campaign.successes()
        done = len(campaign.attempts()[0])
        if len(data) < schedule.least // 2:
            if campaign.remaining or campaign.is_planned(number + 1, DESIGN):
                continue
            cause, _ = campaign.failures().most_common(1)[0]
            raise SbiError(
                f"Only {len(data)} of {done} simulations succeeded. Most failed as: {cause}"
            )
        is_trial = estimate is None and (
            campaign.remaining <= schedule.reserve and not campaign.is_planned(number + 1, DESIGN)
        )
        if is_trial:  # with no rounds to come, the rest of the hypercube tests this fit
            data = data.take(slice(round(_BATCH_TRIAL_SHARE * len(data))))

        previous = estimate
        estimate = _estimate(problem, learner, data, campaign, previous, settings.seed, number)
        spent = campaign.spent_so_far
        history.append(_compare(previous, estimate, data, schedule.tolerance, spent))
        log.info(_describe(number, history[-1], time.monotonic() - started))
        finished = not campaign.remaining or (history[-1].settled and settings.simulations is None)
        if finished and previous and not campaign.is_planned(number + 1, DESIGN):
            break

    assert estimate is not None
    for cause, count in campaign.failures().most_common(3):
        log.warning(f"{count} of {campaign.spent} simulations failed: {cause}")
    with _one_thread():
        rng = generator(settings.seed, "chain")
        draws = smc.independent_draws(estimate.target, estimate.posterior, settings.samples, rng)
        derived = derived_columns(problem, data, estimate.focus.remoteness(data.theta), draws.theta)
    return Posterior(
        estimate.target,
        draws.theta,
        draws.log_likelihood,
        estimate.focus.peak,
        *derived,
        history,
        campaign.failures().total(),
    )


def _choose_learner(problem: Problem, settings: Settings) -> Learner:
    if settings.method == "paper":
        return PaperLearner(problem, settings)
    return (NoisyLearner if problem.draws else GaussianLearner)(problem, settings)


def _one_thread() -> threadpool_limits:
    """Threads change the last bits of a result, and with them every later simulation."""
    return threadpool_limits(1, user_api="blas")


def _simulate(
    campaign: Campaign,
    number: int,
    size: int,
    source: _Estimate | None,
    problem: Problem,
    settings: Settings,
) -> None:
    def points() -> Array:
        rng = generator(settings.seed, "design", number)
        if source is None:
            return latin_hypercube(problem.prior, size, rng)
        chosen = []
        for population, share in source.proposals:
            count = int(np.ceil(share * size))
            distinct = np.unique(population.theta, axis=0)
            if count > len(distinct) // 2:
                with _one_thread():
                    most = max(count, len(population.theta))
                    distinct = smc.independent_draws(source.target, population, most, rng).theta
            chosen.append(rng.permutation(distinct)[:count])
        return rng.permutation(np.vstack(chosen))[:size]

    campaign.simulate(number, DESIGN, points)


def _estimate(
    problem: Problem,
    learner: Learner,
    data: Simulations,
    campaign: Campaign,
    previous: _Estimate | None,
    seed: int,
    number: int,
) -> _Estimate:
    prior, rng = problem.prior, generator(seed, "learning", number)
    with _one_thread():
        learned = learner.fit(data, previous.focus if previous else None, rng)
        correction = fit_corrections(prior, data, learned.log_likelihood(data.theta))
        log_success = fit_log_success(prior, *campaign.attempts())

        def of_data(theta: Array) -> Array:
            return learned.log_likelihood(theta) + correction(theta)

        target = Target(prior, lambda theta: of_data(theta) + log_success(theta))
        population = smc.draw_from_prior(target, max(1500, 100 * len(prior)), rng)
        proposals = []
        for beta, share in _softened(learner.schedule.tempering, learned.model_variance):
            population = smc.cool(target, population, beta, rng)
            proposals.append((population, share))
        population = smc.cool(target, population, 1.0, rng)
        peak = find_peak(target, population.theta, population.log_likelihood)
        focus = Focus(peak, of_data, float(of_data(population.theta).max()))
    return _Estimate(learned, target, proposals, population, focus, int(data.indices.max()))


def _softened(tempering: Tempering, model_variance: float) -> Tempering:
    """A poor model must not narrow the search too soon: its error acts as further noise."""
    return tuple((beta / (1 + model_variance), share) for beta, share in tempering)


def _compare(
    previous: _Estimate | None, current: _Estimate, data: Simulations, tolerance: float, spent: int
) -> Round:
    movement = surprise = np.inf
    if previous:
        with _one_thread():
            # Judged on both posteriors, so that neither a lost mode nor a new one goes unseen.
            theta = np.vstack([previous.posterior.theta, current.posterior.theta])
            change = current.target.log_likelihood(theta) - previous.target.log_likelihood(theta)
            change = np.nan_to_num(change - np.median(change), nan=3.0).clip(-3, 3)
            movement, fresh = float(change.std()), data.take(data.indices > previous.last_index)
            surprise = previous.learned.surprise(fresh) if len(fresh) > 3 else 0.0
    settled = bool(movement < tolerance and surprise <= 1)
    return Round(spent, movement, surprise, current.learned.validation_loss, settled)


def _describe(number: int, result: Round, seconds: float) -> str:
    parts = [f"round {number + 1}: {result.simulations} simulations"]
    if np.isfinite(result.movement):
        parts.append(f"posterior moved {result.movement:.2f}")
        parts.append("predictions " + ("held" if result.surprise <= 1 else "missed"))
    if result.validation_loss is not None:
        parts.append(f"validation loss {result.validation_loss:.2f}")
    return f"{', '.join(parts)} ({seconds:.0f} s)"
