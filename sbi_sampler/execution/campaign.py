"""Spend a budget of simulations, taking from the store whatever it already holds."""

from collections.abc import Callable

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import derive_seed
from sbi_sampler.simulation.records import Batch, Outcome, Plan, Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import MATCHED, PROBE


def simulation_seed(run_seed: int, index: int) -> int:
    return derive_seed(run_seed, "simulation", index)


class Campaign:
    """A resumed run asks for the same batches again, so `seen` grows in the same order."""

    def __init__(self, store: Store, seed: int, budget: int) -> None:
        self.store, self._seed, self._budget = store, seed, budget
        self.seen = [batch for batch in store.batches.values() if batch.purpose == PROBE]

    @property
    def spent_so_far(self) -> int:
        """Less the batches that a resumed run has yet to come to."""
        return self.store.manifest.get("other_evaluations", 0) + sum(
            len(b.requests) for b in self.seen
        )

    @property
    def remaining(self) -> int:
        return max(self._budget - self.store.spent, 0)

    def is_planned(self, round_number: int, purpose: str) -> bool:
        return (round_number, purpose) in self.store.batches

    def has_rounds_after(self, round_number: int) -> bool:
        return any(number > round_number for number, _ in self.store.batches)

    def planned_in(self, round_number: int, *purposes: str) -> int:
        batches = (self.store.batches.get((round_number, purpose)) for purpose in purposes)
        return sum(len(batch.requests) for batch in batches if batch)

    def plan(self, round_number: int, purpose: str, points: Array) -> None:
        """Journal a batch, to run with the next. One that is "matched" has a single seed.

        If `points` has three axes, each simulation has several rows, of which the later are fast.
        """
        if len(points) and not self.is_planned(round_number, purpose):
            first, matched = self.store.next_index, purpose.startswith(MATCHED)
            requests = [
                Request(
                    index,
                    np.atleast_2d(rows)[0],
                    simulation_seed(self._seed, 0 if matched else index),
                    rows[1:] if rows.ndim > 1 else None,
                )
                for index, rows in enumerate(points, first)
            ]
            self.store.add_batch(Batch(round_number, purpose, requests))

    def simulate(
        self, round_number: int, purpose: str, points: Callable[[], Array]
    ) -> Plan[list[Outcome]]:
        """Outcomes in order."""
        if not self.is_planned(round_number, purpose):
            self.plan(round_number, purpose, points())
        return (yield from self.await_batch(round_number, purpose))

    def await_batch(self, round_number: int, purpose: str) -> Plan[list[Outcome]]:
        yield (batch := self.store.batches[round_number, purpose])
        self.seen.append(batch)
        return [self.store.outcomes[request.index] for request in batch.requests]
