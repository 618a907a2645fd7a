"""Choose where simulations run: here, in local workers, or on MPI ranks."""

import io
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cosmosis.runtime import logs
from cosmosis.runtime.config import Inifile
from cosmosis.runtime.pipeline import LikelihoodPipeline
from cosmosis.runtime.utils import stdout_redirected

from sbi_sampler.cosmosis.pipeline.home import home_of
from sbi_sampler.execution import mpi
from sbi_sampler.execution.exits import raise_if_stopped
from sbi_sampler.execution.processes import local_executor
from sbi_sampler.execution.threads import limit_threads, local_threads
from sbi_sampler.simulation.records import (
    Executor,
    Outcome,
    Recipe,
    Request,
    Simulator,
)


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
            threads = mpi.call_the_roll(self._comm, patience)
        else:
            threads = local_threads(self._local_size)
        self.enter_context(limit_threads(threads))

    def start(self, recipe: Recipe, time_limit: float | None = None) -> Executor:
        """On the root: an executor that uses every process."""
        local = self._start_local(recipe, time_limit)
        return mpi.MpiPool(self._comm, (recipe, time_limit), local) if self._comm else local

    def serve(self) -> None:
        """On the other ranks: simulate until the root closes the pool."""
        self.enter_context(limit_threads(mpi.answer_the_roll(self._comm)))
        mpi.serve(self._comm, self._start_local)

    def _start_local(self, recipe: Recipe, time_limit: float | None) -> Executor:
        pipeline, size = self._pipeline, self._local_size
        copy = PipelineCopy.of(pipeline) if size > 1 or time_limit else None
        build, start_method = (copy, "spawn") if copy else (lambda: pipeline, "fork")
        executor = local_executor(
            lambda: _Stoppable(recipe(build())), size, time_limit, start_method
        )
        self.callback(executor.close)
        return executor


@dataclass(frozen=True)
class _Stoppable:
    simulator: Simulator

    def __call__(self, request: Request) -> Outcome:
        outcome = self.simulator(request)
        raise_if_stopped()  # a module's bare `except` would turn a signal into a failed point
        sys.stdout.flush()  # or what modules print on other ranks would follow the verdict
        return outcome


@dataclass(frozen=True)
class PipelineCopy:
    """Carries the -p and -v overrides, which the files on disk do not."""

    ini: str
    parameters: list[Any]
    home: Path

    @classmethod
    def of(cls, pipeline: Any) -> PipelineCopy | None:
        """None if a script has put the modules together, so that no ini describes them."""
        listed = pipeline.options.get("pipeline", "modules", fallback="").split()
        if listed != [module.name for module in pipeline.modules]:
            return None
        pipeline.options.write(text := io.StringIO())
        return cls(text.getvalue(), pipeline.parameters, home_of(pipeline.options))

    def __call__(self) -> Any:
        values = {
            (p.section, p.name): f"{p.limits[0]} {p.start} {p.limits[1]}"
            if p.is_varied()
            else str(p.start)
            for p in self.parameters
        }
        os.chdir(self.home)
        logs.set_verbosity("muted")
        with stdout_redirected():
            ini = Inifile(io.StringIO(self.ini), no_expand_vars=True)
            pipeline = LikelihoodPipeline(ini, values=Inifile(None), priors=[], override=values)
        pipeline.parameters = self.parameters
        pipeline.reset_fixed_varied_parameters()
        return pipeline
