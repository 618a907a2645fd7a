"""Choose where simulations run: here, in local workers, or on MPI ranks."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from sbi_sampler.cosmosis import mpi_pool
from sbi_sampler.cosmosis.exits import raise_if_stopped
from sbi_sampler.cosmosis.local_pool import LocalPool, Recipe
from sbi_sampler.cosmosis.threads import Seat, limit_threads, threads_for
from sbi_sampler.simulation.records import Executor, Outcome, Request, SerialExecutor, Simulator


class Executors(ExitStack):
    """Made on every rank of a CosmoSIS `pool`. Closing it stops the workers that it started."""

    def __init__(self, pipeline: Any, pool: Any) -> None:
        super().__init__()
        self._pipeline = pipeline
        self._comm = getattr(pool, "comm", None)
        self._local_size = pool.size if pool and not self._comm else 1

    def assemble(self, patience: float | None = None) -> None:
        """On the root, before anything runs: find every process, and share the cores out."""
        if self._comm:
            threads = mpi_pool.call_the_roll(self._comm, patience)
        else:
            threads = threads_for(Seat.here(), [Seat.here()] * self._local_size)
        self.enter_context(limit_threads(threads))

    def start(self, recipe: Recipe, time_limit: float | None = None) -> Executor:
        """On the root: an executor that uses every process."""
        local = self._start_local(recipe, time_limit)
        return mpi_pool.MpiPool(self._comm, (recipe, time_limit), local) if self._comm else local

    def serve(self) -> None:
        """On the other ranks: simulate until the root closes the pool."""
        self.enter_context(limit_threads(mpi_pool.answer_the_roll(self._comm)))
        mpi_pool.serve(self._comm, self._start_local)

    def _start_local(self, recipe: Recipe, time_limit: float | None) -> Executor:
        if self._local_size == 1 and time_limit is None:
            return SerialExecutor(_Stoppable(recipe(self._pipeline)))
        # Compiled code ignores signals, so only another process can be held to a time limit.
        pool = LocalPool(self._pipeline, recipe, self._local_size, time_limit)
        self.callback(pool.close)
        return pool


@dataclass(frozen=True)
class _Stoppable:
    simulator: Simulator

    def __call__(self, request: Request) -> Outcome:
        outcome = self.simulator(request)
        raise_if_stopped()  # a module's bare `except` would turn a signal into a failed point
        sys.stdout.flush()  # or what modules print on other ranks would follow the verdict
        return outcome
