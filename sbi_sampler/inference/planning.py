"""What one round simulates."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import generator
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.execution.threads import one_thread
from sbi_sampler.inference.checkpoint import Progress
from sbi_sampler.methods.learner import Learner
from sbi_sampler.simulation.problem import DeclaredNoise
from sbi_sampler.simulation.records import Plan
from sbi_sampler.simulation.table import AHEAD, DESIGN, LEADS, TWINS


@dataclass(frozen=True)
class Planner:
    """For round `number`. A resumed run's `progress` may be further on, and then nothing is new."""

    learner: Learner
    campaign: Campaign
    progress: Progress
    number: int

    def simulate(self) -> Plan[None]:
        campaign, number = self.campaign, self.number
        if number > self.progress.number:
            self._plan_random(DESIGN, self._plan_leads(self._size()))
            self._plan_ahead()
        for key in ((number - 1, AHEAD), (number, DESIGN), (number, TWINS), (number, LEADS)):
            if campaign.is_planned(*key):
                yield from campaign.await_batch(*key)

    def _size(self) -> int:
        campaign, settings, history = self.campaign, self.learner.settings, self.progress.history
        done = len(campaign.store.finished(campaign.seen))
        remaining = campaign.remaining + campaign.planned_in(self.number, TWINS, LEADS)
        is_certain = len(history) >= 2 and all(past.settled for past in history[-2:])
        is_declared = isinstance(self.learner.problem.noise, DeclaredNoise)
        if is_certain and settings.simulations and is_declared:
            return remaining  # more rounds would only leave workers waiting for each other
        if history and history[-1].settled and not settings.simulations:
            return min(done, remaining)  # a check has failed, and must not pass by luck
        return self.learner.schedule.round_size(self.number, done, remaining, settings)

    def _plan_leads(self, size: int) -> int:
        """What they leave of `size`. Once only they keep a run going, they get most of it."""
        settings, history = self.learner.settings, self.progress.history
        only_leads = history and history[-1].agrees and history[-1].doubt
        for purpose in (TWINS, LEADS):
            if history and settings.mode == "active":
                most = round(size * (0.75 if only_leads else 0.4))
                points = getattr(self.progress.estimates[-1], purpose)[:most]
                self.campaign.plan(self.number, purpose, points)
            if count := self.campaign.planned_in(self.number, purpose):
                enough = max(count // 3 + 4, (settings.round_size or 0) - count)
                size = min(size - count, enough if only_leads else size)
        return size

    def _plan_ahead(self) -> None:
        """Points that run while this round is learned, and that the next round learns from."""
        campaign, overlap = self.campaign, self.learner.settings.overlap
        has_room = campaign.remaining >= overlap + self.learner.schedule.least_round
        if has_room and not campaign.has_rounds_after(self.number):
            self._plan_random(AHEAD, overlap * (self.learner.settings.mode == "active"))

    def _plan_random(self, purpose: str, size: int) -> None:
        if size > 0 and not self.campaign.is_planned(self.number, purpose):
            rng = generator(self.learner.settings.seed, purpose, self.number)
            self.campaign.plan(self.number, purpose, self._points(size, rng))

    def _points(self, size: int, rng: np.random.Generator) -> Array:
        if not self.progress.history or self.learner.settings.mode != "active":
            return self.learner.first_points(size, rng)
        rows, fast = self.learner.schedule.rows, np.array(self.learner.problem.fast, int)
        with one_thread():
            return self.progress.estimates[-1].propose(size, rows, fast, rng)
