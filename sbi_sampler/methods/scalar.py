"""The default method when a pipeline gives only ln L.

There is no data vector to learn from. Every term is one that a model's `Correction` carries.
"""

from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.declared import FlatDensity
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import Learned, Learner
from sbi_sampler.methods.modes import UNEXPLORED, ModeSearch
from sbi_sampler.methods.schedule import Schedule, with_fast_rows
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.table import Attempts, Simulations

# One number a point says little, and tests little.
_FIRST_ROUND, _LEAST_ROUND, _LEAST_WITHIN = 40, 20, 50


class ScalarLearner(Learner):
    def choose_schedule(self) -> Schedule:
        usual = super().choose_schedule()
        first = max(_FIRST_ROUND, 8 * len(self.problem.prior))
        usual = replace(usual, first=first, least_round=max(_LEAST_ROUND, usual.least_round))
        return with_fast_rows(usual, self.problem, self.settings)

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        nothing = np.empty(0)
        summary = LinearSummary(np.empty((0, 0)), nothing, nothing)
        depths = data.other_terms.max() - data.other_terms
        within = len(np.unique(data.indices[depths < len(self.problem.prior) + 4]))
        is_open_ended = self.settings.mode == "active" and not self.settings.simulations
        return Learned(
            Likelihood(summary, FlatDensity(), nothing),
            normalised_for="data",
            is_covered=bool(within >= _LEAST_WITHIN * is_open_ended),
        )

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        return 0.0

    def doubt(
        self,
        learned: Learned,
        data: Simulations,
        attempts: Attempts,
        posterior: Array,
        rng: np.random.Generator,
    ) -> tuple[str, Array]:
        if self.settings.mode != "active":
            return "", posterior[:0]
        search = ModeSearch(self.problem.prior, data, attempts, posterior)
        leads, is_urgent = search.with_values(data.other_terms, rng)
        return UNEXPLORED * is_urgent, leads


def require_no_vector_needed(settings: Settings) -> None:
    usual = Settings()
    names = ("method", "noise_draws", "compression", "parameters")
    chosen = [name for name in names if getattr(settings, name) != getattr(usual, name)]
    if chosen := chosen + ["mode"] * (settings.mode == "amortised"):
        raise SbiError(
            f"{chosen[0]} = {getattr(settings, chosen[0])} needs a data vector, and the pipeline "
            "gives only a log-likelihood. Remove that option, or name the vector's keys in [sbi]."
        )
