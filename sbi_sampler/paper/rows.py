"""Simulations taken out of a store, to be analysed again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.records import Outcome, Request
from sbi_sampler.simulation.store import Store


@dataclass(frozen=True)
class Rows:
    theta: Array
    outcomes: Sequence[Outcome]

    @classmethod
    def of(cls, store: Store, requests: Iterable[Request]) -> Rows:
        requests = list(requests)
        return cls(
            np.array([r.theta for r in requests]), [store.outcomes[r.index] for r in requests]
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    def take(self, positions: Iterable[int]) -> Rows:
        positions = list(positions)
        return Rows(self.theta[positions], [self.outcomes[i] for i in positions])

    def worked(self) -> Rows:
        return self.take(i for i, outcome in enumerate(self.outcomes) if outcome.failure is None)

    def compressed(self, summary: LinearSummary) -> Rows:
        def shortened(outcome: Outcome) -> Outcome:
            if outcome.failure is not None:
                return outcome
            return replace(outcome, theory=summary(outcome.theory), draws=summary(outcome.draws))

        return Rows(self.theta, list(map(shortened, self.outcomes)))
