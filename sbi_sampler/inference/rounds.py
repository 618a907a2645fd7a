"""The run itself: simulate, learn, and move the next simulations towards the posterior."""

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.execution.threads import one_thread
from sbi_sampler.inference.checkpoint import Checkpoint, Progress
from sbi_sampler.inference.estimate import learn_posterior
from sbi_sampler.inference.finish import conclude
from sbi_sampler.inference.planning import Planner
from sbi_sampler.inference.posterior import Posterior, Round
from sbi_sampler.inference.verification import require_verifiable, verified
from sbi_sampler.methods.choose import choose_learner
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.schedule import require_budget
from sbi_sampler.simulation.compression import Nuisance
from sbi_sampler.simulation.problem import Problem, named_parameters
from sbi_sampler.simulation.records import Plan
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import AHEAD, DESIGN, Simulations

log = logging.getLogger(__name__)

# A single batch is fitted twice in part, to find the peak and to have a fit that the rest can test.
_TRIAL_FITS, _TRIAL_SHARE = 2, 0.7
_USUAL_GROWTH = 0.3
_SAMPLES_OF_A_ROUND = 1000

type Watcher = Callable[[Sequence[Round]], None]


def rounds(problem: Problem, settings: Settings, store: Store, watch: Watcher) -> Plan[Posterior]:
    """`watch` is shown the rounds so far, after each."""
    if keep := named_parameters(settings.parameters, problem.prior.names):
        choices = replace(
            problem.compression, keep=keep, nuisance=cast(Nuisance, settings.nuisance)
        )
        problem = replace(problem, compression=choices)
    require_verifiable(problem, settings)
    return _Run(problem, settings, store, watch).finish()


class _Run:
    def __init__(self, problem: Problem, settings: Settings, store: Store, watch: Watcher) -> None:
        self._problem, self._settings, self._store, self._watch = problem, settings, store, watch
        self._learner = choose_learner(problem, settings)
        self._schedule = schedule = self._learner.schedule
        self._campaign = campaign = Campaign(store, settings.seed, schedule.budget(settings))
        if not campaign.is_planned(0, DESIGN):
            needed = campaign.store.spent + 2 * schedule.reserve + schedule.least
            require_budget(settings, len(problem.prior), needed)
        self._checkpoint = Checkpoint(problem, settings, store)
        self._progress, self._trials = self._checkpoint.load(), 0

    def finish(self) -> Plan[Posterior]:
        campaign, settings = self._campaign, self._settings
        for number in itertools.count():
            started = time.monotonic()
            yield from self._learner.plan(number, self._focus(), campaign)
            yield from Planner(self._learner, campaign, self._progress, number).simulate()
            if number < self._progress.number:
                continue
            if number > self._progress.number and not self._learn_round(number, started):
                continue
            may_stop = self._progress.history[-1].settled and settings.simulations is None
            if campaign.has_rounds_after(number) or (campaign.remaining and not may_stop):
                continue
            posterior = yield from self._conclude(number)
            if not (campaign.remaining and posterior.diagnostics.want_simulations):
                break
            log.info(f"carrying on, because {posterior.diagnostics.failed[0].finding}")
        for cause, count in self._store.failures().most_common(3):
            log.warning(f"{count} of {campaign.store.spent} simulations failed: {cause}")
        if settings.verify:
            return (
                yield from verified(self._problem, settings, campaign, self._progress, posterior)
            )
        return posterior

    def _learn_round(self, number: int, started: float) -> bool:
        """Whether it has learned from all the simulations so far."""
        campaign, history = self._campaign, self._progress.history
        data, has_more = self._store.simulations(campaign.seen), campaign.has_rounds_after(number)
        if len(data) < self._schedule.least // 2:
            if campaign.remaining or has_more:
                return False
            raise self._too_few(data)
        if not (history or has_more) and campaign.remaining <= self._schedule.reserve:
            self._trials = _TRIAL_FITS
        if is_trial := len(history) < self._trials:
            data = data.take(slice(round(_TRIAL_SHARE * len(data))))
        self._progress = self._learn(number, data, time.monotonic() - started)
        label = "trial fit" if is_trial else f"round {number + 1}"
        if form := self._progress.estimates[-1].learned.form:
            label += f" ({form})"
        log.info(f"{label}: {self._progress.history[-1]} ({time.monotonic() - started:.0f} s)")
        self._watch(self._progress.history)
        if not is_trial:
            self._checkpoint.save(self._progress)
        return not is_trial

    def _conclude(self, number: int) -> Plan[Posterior]:
        progress = self._progress
        if ahead := self._store.batches.get((number, AHEAD)):
            yield ahead
            *earlier, last = progress.history
            last = replace(last, simulations=last.simulations + len(ahead.requests))
            progress = replace(progress, history=[*earlier, last])
        with one_thread():
            return conclude(self._problem, self._settings, self._campaign, progress)

    def _learn(self, number: int, data: Simulations, waited: float) -> Progress:
        history, earlier = self._progress.history, self._progress.estimates
        started = time.monotonic()
        rng = generator(self._settings.seed, "learning", number)
        movement = surprise = np.inf
        tolerance = self._schedule.tolerance
        with one_thread():
            attempts = self._store.attempts(self._campaign.seen)
            estimate = learn_posterior(
                self._learner, data, attempts, self._focus(), rng, *earlier[-1:]
            )
            for previous in earlier[-1:]:
                fresh = data.take(~np.isin(data.indices, previous.indices))
                movement, surprise = (
                    estimate.movement_since(previous, self._schedule.most_change),
                    0.0,
                )
                if len(tested := fresh.take(fresh.is_random)) > 3:
                    testing = generator(self._settings.seed, "testing", number)
                    surprise = self._learner.surprise(previous.learned, tested, testing)
                    surprise = max(surprise, previous.surprise_in_corrections(tested))
                # A small round moves the posterior little, however wrong it is.
                tolerance *= min(1.0, np.sqrt(len(fresh) / len(previous.indices) / _USUAL_GROWTH))
            # A batch's movement is mostly its trial fit's error, which left-out points overrule.
            is_batch = self._settings.mode != "active" and estimate.learned.vector_model
            tolerance *= 2 if is_batch and estimate.learned.log_error < tolerance else 1
            if (
                self._schedule.is_erratic
                and len(history) > 1
                and self._settings.simulations is None
            ):
                tolerance *= history[-1].movement < 2 * tolerance
            # Without a simulator to go and look, a model that extrapolates cannot be trusted.
            covered = self._problem.can_simulate or estimate.is_covered_by(data.theta)
        result = Round(
            simulations=self._campaign.spent_so_far,
            movement=movement,
            still=bool(movement < tolerance),
            predicted=bool(surprise <= 1),
            covered=bool(covered and estimate.learned.is_covered),
            validation_loss=estimate.learned.validation_loss,
            samples=rng.permutation(estimate.posterior.theta)[:_SAMPLES_OF_A_ROUND],
            simulating_seconds=waited,
            learning_seconds=time.monotonic() - started,
            doubt=estimate.doubt,
        )
        agreeing = (
            earlier
            if all(past.still and past.predicted for past in (*history[-1:], result))
            else earlier[-1:]
        )
        return Progress(number, [*history, result], [*agreeing, estimate])

    def _focus(self) -> Focus | None:
        if not self._progress.estimates:
            return None
        focus = self._progress.estimates[-1].focus
        if self._settings.mode == "amortised":
            return Focus(self._problem.compression.fiducial, memory=focus.memory)
        return focus

    def _too_few(self, data: Simulations) -> SbiError:
        causes = self._store.failures().most_common(1)
        cause = f" Most failed as: {causes[0][0]}" if causes else ""
        return SbiError(
            f"Only {len(data)} usable simulations; {self._schedule.least // 2} are needed.{cause}"
        )
