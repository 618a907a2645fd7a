"""The default method for noisy simulations.

A long vector is first modelled whole, point by point, in each form that may suit its noise. If
held-out simulations find fault with the best of those, it is also compressed, and flows learn the
summaries' scatter about their mean. Whichever predicts held-out parameters best is used.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.densities.residual_likelihood import NoisySummaries, fit_residuals
from sbi_sampler.estimators.pointwise.density import PointwiseDensity
from sbi_sampler.estimators.pointwise.frames import are_counts
from sbi_sampler.estimators.regression.kernel import Kernel
from sbi_sampler.methods.contest import Contest, HeldOut
from sbi_sampler.methods.focus import Focus, remoteness
from sbi_sampler.methods.learner import Learned, Learner, excess_loss
from sbi_sampler.methods.summaries.network import with_learned_summaries
from sbi_sampler.methods.summaries.scores import SummaryMemory
from sbi_sampler.methods.whole_vectors import LONGEST_WHOLE, CheapGuide, as_learned, fitter_for
from sbi_sampler.simulation.table import Simulations

COMPRESSED = "flows for summaries"

_LEAST_JUDGED = 300  # simulations. With fewer, any model has faults that more would mend.
_TRIAL_SHARE = 0.7
_GROSS_FAULT = 3.0  # for which the flows are used before they have been tested
_LOYALTY = 0.7  # of the last choice's error, since every change moves the posterior


@dataclass(frozen=True)
class _Memory:
    """Last round's `entries`, the one `chosen`, and the simulations that they have `seen`.

    Forms that were `dropped` are not fitted again.
    """

    entries: Mapping[str, Likelihood] = field(default_factory=dict)
    chosen: str = ""
    seen: Array = field(default_factory=lambda: np.empty(0))
    dropped: Sequence[str] = ()
    whole_kernel: Kernel | None = None
    summaries: SummaryMemory | None = None
    kernel: Kernel | None = None


class SimulatedLearner(Learner):
    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        memory = focus.memory if focus else self._first_memory(data)
        contest, is_judged = self._contest(data, focus, memory), len(memory.seen) >= _LEAST_JUDGED
        if contest and is_judged:
            memory = replace(memory, dropped=(*memory.dropped, *sorted(contest.outclassed())))
        entries, kernel = self._whole_vector_entries(data, focus, memory)

        def winner() -> str:
            errors = {name: entry.log_error for name, entry in entries.items()}
            errors |= {name: _LOYALTY * errors[name] for name in {memory.chosen} & {*errors}}
            return (contest and contest.winner(errors)) or next(iter(entries))

        chosen = winner() if entries else COMPRESSED
        fault = contest.fault(chosen) if is_judged and contest and chosen in contest else 0.0
        if self._always_compresses or not entries or fault > 1:
            entries[COMPRESSED] = compressed = self._compressed(data, focus, memory, rng)
            memory = replace(memory, summaries=compressed.memory[0], kernel=compressed.memory[1])
            if contest and COMPRESSED in contest:
                chosen = winner()
            elif self._always_compresses or fault > _GROSS_FAULT:
                chosen = COMPRESSED
        likelihoods = {name: entry.likelihood for name, entry in entries.items()}
        memory = replace(
            memory, entries=likelihoods, chosen=chosen, seen=data.indices, whole_kernel=kernel
        )
        return replace(
            entries[chosen], memory=memory, form=chosen * (len(entries) > 1 or chosen != COMPRESSED)
        )

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        if not isinstance(learned.likelihood.density, PointwiseDensity):
            return super().surprise(learned, fresh, rng)
        held_out = HeldOut.of(fresh, -learned.likelihood(fresh.theta))
        return excess_loss(-held_out.line_up(learned.likelihood).surprises, 0) if held_out else 0.0

    def first_points(self, size: int, rng: np.random.Generator) -> Array:
        return self._guide.points(size, rng) if self._guide else super().first_points(size, rng)

    @cached_property
    def _guide(self) -> CheapGuide | None:
        return CheapGuide.of(self.problem) if self.problem.cheap else None

    @property
    def _always_compresses(self) -> bool:
        """Flows are at their best with a short vector, a known mean or many draws."""
        noise = self.problem.simulated
        return not self.summariser.compresses or noise.with_theory or noise.count > 1

    def _first_memory(self, data: Simulations) -> _Memory:
        """A trial fit stands in for the round before."""
        trial = data.take(slice(round(_TRIAL_SHARE * len(data))))
        entries = self._whole_vector_entries(trial, None, _Memory())[0]
        return _Memory({name: e.likelihood for name, e in entries.items()}, seen=trial.indices)

    def _whole_vector_entries(
        self, data: Simulations, focus: Focus | None, memory: _Memory
    ) -> tuple[dict[str, Learned], Kernel | None]:
        problem, summariser = self.problem, self.summariser
        is_wanted = summariser.compresses or self._guide or are_counts(data.draws[:, 0]).any()
        is_ruled_out = problem.declared or summariser.scores_only or problem.compression.is_done
        if is_ruled_out or not is_wanted or len(problem.observation) > LONGEST_WHOLE:
            return {}, None
        far = remoteness(focus, data.theta)
        fitter = fitter_for(problem, data, far, summariser.jacobians, memory.whole_kernel)
        forms = fitter.forms(problem.observation, memory.dropped)
        if self._guide:
            forms |= self._guide.corrected(data, focus)
        is_short = not summariser.compresses
        entries = {n: as_learned(form, problem.observation, is_short) for n, form in forms.items()}
        return entries, fitter.kernel

    def _contest(self, data: Simulations, focus: Focus | None, memory: _Memory) -> Contest | None:
        fresh = data.take(data.is_random & ~np.isin(data.indices, memory.seen))
        has_rivals = any(name != COMPRESSED for name in memory.entries)
        held_out = HeldOut.of(fresh, remoteness(focus, fresh.theta)) if has_rivals else None
        return Contest(memory.entries, held_out, self.problem.prior) if held_out else None

    def _compressed(
        self, data: Simulations, focus: Focus | None, memory: _Memory, rng: np.random.Generator
    ) -> Learned:
        prior, device = self.problem.prior, self.settings.device
        summaries = self.summariser(data, focus, memory.summaries)
        summaries = with_learned_summaries(summaries, prior, focus, device, rng)
        data = summaries.data
        noisy = NoisySummaries(
            data.theta,
            summaries.draws,
            data.indices,
            remoteness(focus, data.theta),
            expect_white=summaries.is_white,
            known_mean=summaries.known_mean,
        )
        # Across a whole prior, flows would learn the mean's error.
        density = fit_residuals(prior, noisy, memory.kernel, device, rng, allow_flows=bool(focus))
        likelihood = summaries.likelihood(density, self.problem.observation)
        return Learned(
            likelihood,
            (summaries.memory, density.process.kernel),
            expected_loss=density.validation_loss,
            validation_loss=density.validation_loss - likelihood.offset,
            normalised_for=summaries.stand_for,
            log_error=density.log_error,
        )
