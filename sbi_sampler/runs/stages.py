"""Simulating and training as separate jobs, which meet in the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import run_and_store
from sbi_sampler.inference.posterior import Posterior, Round
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Executor, Receiver, Request
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN


class _OtherStagesTurn(BaseException):
    """Not an Exception, so that nothing between the executor and `run_stage` catches it."""


def run_stage(
    problem: Problem,
    settings: Settings,
    store: Store,
    executor: Executor | None,
    watch: Callable[[Sequence[Round]], None] = lambda rounds: None,
) -> Posterior | None:
    """None if the other stage must run next. Training has no `executor`."""
    from sbi_sampler.inference.rounds import run_rounds  # slow to import, and only the root's

    with suppress(_OtherStagesTurn):
        if executor is None:
            return run_rounds(problem, settings, store, _Planner(store), watch)
        if settings.stage == "all":
            return run_rounds(problem, settings, store, executor, watch)
        if (0, DESIGN) not in store.batches:  # the first round is planned without training
            run_rounds(problem, settings, store, _FirstRoundOnly(store, executor))
        elif unfinished := store.unfinished():
            run_and_store(store, executor, unfinished, "planned simulations")
    return None


def waiting_simulations(store: Store) -> int:
    """Lost ones are not counted, or a point that always times out would block training for ever."""
    return sum(request.index not in store.outcomes for request in store.unfinished())


def next_step(store: Store) -> str:
    if waiting := waiting_simulations(store):
        return f"{waiting} more simulations are planned. Next, run with stage = simulate."
    return (
        f"All {len(store.outcomes)} planned simulations are stored. Next, run with stage = train."
    )


class _Planner:
    """Ends the run when it asks for a simulation, by when that is in the store's plan."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def run(self, requests: Sequence[Request], receive: Receiver) -> None:
        if any(request.index not in self._store.outcomes for request in requests):
            raise _OtherStagesTurn


class _FirstRoundOnly:
    def __init__(self, store: Store, executor: Executor) -> None:
        self._store, self._executor = store, executor

    def run(self, requests: Sequence[Request], receive: Receiver) -> None:
        self._executor.run(requests, receive)
        if (0, DESIGN) in self._store.batches:
            raise _OtherStagesTurn
