"""The run itself: simulate, learn, and move the next simulations towards the posterior."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.inference.estimate import Estimate, learn_posterior
from sbi_sampler.inference.finish import conclude
from sbi_sampler.inference.posterior import Posterior, Round
from sbi_sampler.methods.choose import choose_learner
from sbi_sampler.methods.learner import Focus
from sbi_sampler.methods.schedule import require_budget
from sbi_sampler.simulation.compression import Nuisance
from sbi_sampler.simulation.design import latin_hypercube
from sbi_sampler.simulation.problem import Problem, named_parameters
from sbi_sampler.simulation.records import Executor
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN, Simulations

log = logging.getLogger(__name__)

# A single batch is fitted twice in part, to find the peak and to have a fit that the rest can test.
_TRIAL_FITS, _TRIAL_SHARE = 2, 0.7
_USUAL_GROWTH = 0.3
_SAMPLES_OF_A_ROUND = 1000

type Watcher = Callable[[Sequence[Round]], None]


def run_rounds(
    problem: Problem,
    settings: Settings,
    store: Store,
    executor: Executor,
    watch: Watcher = lambda rounds: None,
) -> Posterior:
    """`watch` is shown the rounds so far, after each."""
    if keep := named_parameters(settings.parameters, problem.prior.names):
        choices = replace(
            problem.compression, keep=keep, nuisance=cast(Nuisance, settings.nuisance)
        )
        problem = replace(problem, compression=choices)
    return _Run(problem, settings, store, executor).finish(watch)


class _Run:
    def __init__(
        self, problem: Problem, settings: Settings, store: Store, executor: Executor
    ) -> None:
        self._problem, self._settings = problem, settings
        self._learner = choose_learner(problem, settings)
        self._schedule = schedule = self._learner.schedule
        self._campaign = campaign = Campaign(
            store, executor, settings.seed, schedule.budget(settings)
        )
        if not campaign.is_planned(0, DESIGN):
            needed = campaign.spent + 2 * schedule.reserve + schedule.least
            require_budget(settings, len(problem.prior), needed)
        self._history: list[Round] = []
        self._estimate: Estimate | None = None
        self._earlier: list[Estimate] = []

    def finish(self, watch: Watcher) -> Posterior:
        campaign, trials = self._campaign, 0
        for number in itertools.count():
            started = time.monotonic()
            self._simulate(number)
            data = campaign.successes()
            has_more = campaign.is_planned(number + 1, DESIGN)
            if len(data) < self._schedule.least // 2:
                if campaign.remaining or has_more:
                    continue
                raise self._too_few(data)
            if (
                self._estimate is None
                and not has_more
                and campaign.remaining <= self._schedule.reserve
            ):
                trials = _TRIAL_FITS
            is_trial = len(self._history) < trials
            if is_trial:
                data = data.take(slice(round(_TRIAL_SHARE * len(data))))

            estimate, result = self._learn(number, data, time.monotonic() - started)
            label = "trial fit" if is_trial else f"round {number + 1}"
            log.info(f"{label}: {result} ({time.monotonic() - started:.0f} s)")
            watch(self._history)
            may_stop = result.settled and self._settings.simulations is None
            if not (is_trial or has_more) and (may_stop or not campaign.remaining):
                break
        for cause, count in campaign.failures().most_common(3):
            log.warning(f"{count} of {campaign.spent} simulations failed: {cause}")
        with _one_thread():
            return conclude(
                self._problem, self._settings, campaign, self._history, self._earlier, estimate
            )

    def _simulate(self, number: int) -> None:
        campaign, estimate, settings = self._campaign, self._estimate, self._settings
        self._learner.prepare(number, self._focus(), campaign)
        done = len(campaign.attempts()[0])
        size = self._schedule.round_size(number, done, campaign.remaining, settings)
        is_certain = len(self._history) >= 2 and all(past.settled for past in self._history[-2:])
        if is_certain and settings.simulations and self._problem.draws == 0:
            size = campaign.remaining  # more rounds would only leave workers waiting for each other

        def points() -> Array:
            rng = generator(settings.seed, "design", number)
            if estimate is None or settings.mode != "active":
                return latin_hypercube(self._problem.prior, size, rng)
            with _one_thread():
                return estimate.propose(size, rng)

        if size > 0 or campaign.is_planned(number, DESIGN):
            campaign.simulate(number, DESIGN, points)

    def _learn(self, number: int, data: Simulations, waited: float) -> tuple[Estimate, Round]:
        prior, previous, started = self._problem.prior, self._estimate, time.monotonic()
        rng = generator(self._settings.seed, "learning", number)
        movement = surprise = np.inf
        tolerance = self._schedule.tolerance
        with _one_thread():
            attempts = self._campaign.attempts()
            estimate = learn_posterior(prior, self._learner, data, attempts, self._focus(), rng)
            if previous:
                fresh = data.take(~np.isin(data.indices, previous.indices))
                movement = estimate.movement_since(previous)
                surprise = previous.learned.surprise(fresh) if len(fresh) > 3 else 0.0
                # A small round moves the posterior little, however wrong it is.
                tolerance *= min(1.0, np.sqrt(len(fresh) / len(previous.indices) / _USUAL_GROWTH))
            # Without a simulator to go and look, a model that extrapolates cannot be trusted.
            covered = self._problem.can_simulate or estimate.is_covered_by(data.theta)
        result = Round(
            simulations=self._campaign.spent_so_far,
            movement=movement,
            still=bool(movement < tolerance),
            predicted=bool(surprise <= 1),
            covered=covered,
            validation_loss=estimate.learned.validation_loss,
            samples=rng.permutation(estimate.posterior.theta)[:_SAMPLES_OF_A_ROUND],
            simulating_seconds=waited,
            learning_seconds=time.monotonic() - started,
        )
        if previous:
            still = result.settled and self._history[-1].settled
            self._earlier = [*self._earlier, previous] if still else [previous]
        self._estimate = estimate
        self._history.append(result)
        return estimate, result

    def _focus(self) -> Focus | None:
        if self._estimate and self._settings.mode == "amortised":
            return Focus.everywhere(self._problem.compression.fiducial)
        return self._estimate.focus if self._estimate else None

    def _too_few(self, data: Simulations) -> SbiError:
        causes = self._campaign.failures().most_common(1)
        cause = f" Most failed as: {causes[0][0]}" if causes else ""
        return SbiError(
            f"Only {len(data)} usable simulations; {self._schedule.least // 2} are needed.{cause}"
        )


def _one_thread() -> threadpool_limits:
    """Threads change the last bits of a result, and with them every later simulation."""
    return threadpool_limits(1, user_api="blas")
