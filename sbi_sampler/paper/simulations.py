"""Simulations that several runs draw on. Each set is a store, so it resumes and is made once."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import MOST_SIMULATIONS
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.summaries.derivatives import simulated_derivatives
from sbi_sampler.paper.columns import Rows
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.study import Study
from sbi_sampler.runs.drive import drive, run_and_store
from sbi_sampler.simulation.derivatives import Derivatives, evaluations_needed
from sbi_sampler.simulation.design import latin_hypercube
from sbi_sampler.simulation.records import Batch, Outcome, Receiver, Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN, PROBE

PAPERS_BATCH = 24_000


def rows_of(store: Store, batch: Batch) -> Rows:
    return [(request.theta, store.outcomes[request.index]) for request in batch.requests]


@dataclass(frozen=True)
class Design:
    """The first `size` of some `points`. The rest are simulated only if something needs them."""

    study: Study
    label: str
    home: Path
    size: int
    points: Callable[[], Array]

    def costs(self) -> list[Cost]:
        store = self.study.store(self.home)
        if (0, DESIGN) not in store.batches:
            return [Cost(self.label, self.size)]
        return [Cost(self.label, len(store.unfinished([self._used(store)])))]

    @functools.cached_property
    def rows(self) -> Rows:
        with self.study.filling(self.home) as store:
            if (0, DESIGN) not in store.batches:
                campaign = Campaign(store, self.study.settings.seed, MOST_SIMULATIONS)
                store.add_batch(next(campaign.simulate(0, DESIGN, self.points)))
            if missing := store.unfinished([self._used(store)]):
                run_and_store(store, self.study.executor, missing, self.label)
            return rows_of(store, self._used(store))

    def _used(self, store: Store) -> Batch:
        return Batch(0, DESIGN, store.batches[0, DESIGN].requests[: self.size])


def hypercube(study: Study, size: int, used: int) -> Design:
    """`used` rows of a Latin hypercube of `size`. Its rows stand in a random order."""
    rng = generator(study.settings.seed, "batch")
    return Design(
        study,
        f"hypercube of {size:,}" if used >= size else f"{used:,} of a hypercube of {size:,}",
        study.home("hypercube", size),
        min(used, size),
        lambda: latin_hypercube(study.problem.prior, size, rng),
    )


def batch_size(study: Study, wanted: int | None) -> int:
    size = wanted or (PAPERS_BATCH if study.is_paper else study.schedule.cap)
    if size < study.schedule.least:
        raise SbiError(f"--batch {size} is too small: at least {study.schedule.least} are needed.")
    return size


@dataclass(frozen=True)
class Linearisation:
    """Finite differences at a `point`, which is found only when they are wanted."""

    study: Study
    label: str
    home: Path
    point: Callable[[], Array]

    @classmethod
    def at_fiducial(cls, study: Study) -> Linearisation:
        choices = study.problem.compression
        home = study.home("derivatives", choices.fiducial, choices.step)
        return cls(study, "derivatives at the fiducial point", home, lambda: choices.fiducial)

    def costs(self) -> list[Cost]:
        stored = len(self.study.store(self.home).outcomes) - len(self.study.probe.outcomes)
        return [Cost(self.label, max(evaluations_needed(self.study.problem.prior) - stored, 0))]

    def batches(self) -> list[tuple[str, Rows]]:
        """With their purposes: the first steps, and any that were tried again."""
        _ = self.derivatives
        store = self.study.store(self.home)
        batches = (batch for batch in store.batches.values() if batch.purpose != PROBE)
        return [(batch.purpose, rows_of(store, batch)) for batch in batches]

    @functools.cached_property
    def derivatives(self) -> Derivatives:
        study, point = self.study, self.point()
        with study.filling(self.home) as store:
            campaign = Campaign(store, study.settings.seed, MOST_SIMULATIONS)
            plan = simulated_derivatives(study.problem, campaign, 0, point)
            found = drive(plan, store, study.executor)
        assert found
        return found


class Borrower:
    """An executor that takes a simulation from other stores, if its point and seed are the same.

    Runs that share a seed ask for the same first rounds, until their settings part them.
    """

    def __init__(self, study: Study, lenders: Sequence[Path]) -> None:
        self._study, self._lenders = study, lenders
        self.wait, self.close = study.executor.wait, study.executor.close

    def submit(self, requests: Sequence[Request], receive: Receiver) -> None:
        new = []
        for request in requests:
            if outcome := self._known.get(_key(request)):
                receive(request, outcome)
            else:
                new.append(request)
        self._study.executor.submit(new, receive)

    @functools.cached_property
    def _known(self) -> dict[tuple[int, bytes], Outcome]:
        return {
            _key(request): outcome
            for store in map(self._study.store, self._lenders)
            for _, request, outcome in store.finished()
        }


def _key(request: Request) -> tuple[int, bytes]:
    return request.seed, np.asarray(request.theta, float).tobytes()
