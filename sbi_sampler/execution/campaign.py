"""Spend a budget of simulations, taking from the store whatever it already holds."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.progress import progress
from sbi_sampler.core.seeds import derive_seed
from sbi_sampler.simulation.records import Batch, Executor, Outcome, Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN, MATCHED, PROBE, Simulations

log = logging.getLogger(__name__)

_FAILURES_BEFORE_GIVING_UP = 50
_LOSSES_BEFORE_GIVING_UP = 10


def simulation_seed(run_seed: int, index: int) -> int:
    return derive_seed(run_seed, "simulation", index)


class Campaign:
    """A resumed run asks for the same batches again, and so sees them in the same order."""

    def __init__(self, store: Store, executor: Executor, seed: int, budget: int) -> None:
        self.store, self._executor, self._seed, self._budget = store, executor, seed, budget
        self._seen = [batch for batch in store.batches.values() if batch.purpose == PROBE]

    @property
    def spent(self) -> int:
        return self.store.next_index + self.store.manifest.get("other_evaluations", 0)

    @property
    def spent_so_far(self) -> int:
        """Less the batches that a resumed run has yet to come to."""
        ahead = self.store.next_index - sum(len(batch.requests) for batch in self._seen)
        return self.spent - ahead

    @property
    def remaining(self) -> int:
        return max(self._budget - self.spent, 0)

    def is_planned(self, round_number: int, purpose: str) -> bool:
        return (round_number, purpose) in self.store.batches

    def simulate(
        self, round_number: int, purpose: str, points: Callable[[], Array]
    ) -> list[Outcome]:
        """Outcomes in order. A `purpose` that starts with "matched" gives every point one seed."""
        if not self.is_planned(round_number, purpose):
            first, matched = self.store.next_index, purpose.startswith(MATCHED)
            requests = [
                Request(index, theta, simulation_seed(self._seed, 0 if matched else index))
                for index, theta in enumerate(points(), first)
            ]
            self.store.add_batch(Batch(round_number, purpose, requests))
        batch = self.store.batches[round_number, purpose]
        # A truncated journal can have lost the probe's outcomes, which nothing else asks for.
        seen = (r for earlier in self._seen for r in earlier.requests)
        forgotten = [r for r in seen if r.index not in self.store.outcomes]
        if missing := forgotten + self.store.unfinished([batch]):
            run_and_store(self.store, self._executor, missing, f"round {round_number + 1}")
        self._seen.append(batch)
        return [self.store.outcomes[request.index] for request in batch.requests]

    def successes(self) -> Simulations:
        rows = [(r, outcome) for r, outcome in self._independent() if outcome.failure is None]
        if not rows:
            raise _nothing_works(self.store)

        def vectors(name: str) -> Array:
            values = [getattr(outcome, name) for _, outcome in rows]
            return np.empty((len(rows), 0)) if values[0] is None else np.array(values)

        return Simulations(
            np.array([request.index for request, _ in rows]),
            np.array([request.theta for request, _ in rows]),
            *map(vectors, ("theory", "draws", "derived", "other_terms", "mismatch")),
        )

    def attempts(self) -> tuple[Array, Array]:
        """Where the model was tried and whether it worked. The machine's failures are left out."""
        rows = [(r, outcome) for r, outcome in self._independent() if not outcome.lost]
        return np.array([r.theta for r, _ in rows]), np.array([o.failure is None for _, o in rows])

    def design_indices(self) -> list[int]:
        """The simulations that were drawn at random, and not placed for a derivative or a probe."""
        return [r.index for batch in self._seen if batch.purpose == DESIGN for r in batch.requests]

    def failures(self) -> Counter[str]:
        return _failures(self.store)

    def _independent(self) -> list[tuple[Request, Outcome]]:
        return [
            (request, self.store.outcomes[request.index])
            for batch in self._seen
            for request in batch.requests
            if not batch.purpose.startswith(MATCHED) and request.index in self.store.outcomes
        ]


def run_and_store(
    store: Store, executor: Executor, requests: Sequence[Request], label: str
) -> None:
    """Store each outcome as it comes, and give up if the model or the machine never works."""
    worked = any(outcome.failure is None for outcome in store.outcomes.values())
    first_tries = Counter[bool]()  # by whether they were lost; a retry may well be lost again
    with progress(label, len(requests)) as advance:

        def receive(request: Request, outcome: Outcome) -> None:
            nonlocal worked
            first_tries[outcome.lost] += request.index not in store.outcomes
            store.add_outcome(request.index, outcome)
            advance()
            worked = worked or outcome.failure is None
            if not worked and len(store.outcomes) >= _FAILURES_BEFORE_GIVING_UP:
                raise _nothing_works(store)
            if first_tries[True] >= max(_LOSSES_BEFORE_GIVING_UP, first_tries[False] + 1):
                raise SbiError(
                    f"{first_tries[True]} of {first_tries.total()} simulations were lost: "
                    f"{outcome.failure}."
                )

        executor.run(requests, receive)


def _failures(store: Store) -> Counter[str]:
    return Counter(o.failure for o in store.outcomes.values() if o.failure is not None)


def _nothing_works(store: Store) -> SbiError:
    failures = _failures(store)
    return SbiError(f"All {failures.total()} simulations failed: {failures.most_common(1)[0][0]}")
