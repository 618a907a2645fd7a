"""Choose where simulations run: here, in local workers, or on MPI ranks."""

from contextlib import ExitStack
from typing import Any

from sbi_sampler.cosmosis import mpi_pool
from sbi_sampler.cosmosis.local_pool import LocalPool, Recipe
from sbi_sampler.cosmosis.threads import share_threads
from sbi_sampler.simulation.records import Executor, SerialExecutor


class Executors(ExitStack):
    """Made on every rank of a CosmoSIS `pool`. Closing it stops the workers that it started."""

    def __init__(self, pipeline: Any, pool: Any) -> None:
        super().__init__()
        self._pipeline = pipeline
        self._comm = getattr(pool, "comm", None)
        self._local_size = pool.size if pool and not self._comm else 1
        self._here = mpi_pool.ranks_on_this_machine(self._comm) if self._comm else self._local_size
        self.enter_context(share_threads(self._here))

    def start(self, recipe: Recipe, time_limit: float | None = None) -> Executor:
        """On the root: an executor that uses every process."""
        local = self._start_local(recipe, time_limit)
        return mpi_pool.MpiPool(self._comm, (recipe, time_limit), local) if self._comm else local

    def serve(self) -> None:
        """On the other ranks: simulate until the root closes the pool."""
        mpi_pool.serve(self._comm, self._start_local)

    def _start_local(self, recipe: Recipe, time_limit: float | None) -> Executor:
        if self._local_size == 1 and time_limit is None:
            return SerialExecutor(recipe(self._pipeline))
        # Compiled code ignores signals, so only another process can be held to a time limit.
        pool = LocalPool(self._pipeline, recipe, self._local_size, self._here, time_limit)
        self.callback(pool.close)
        return pool
