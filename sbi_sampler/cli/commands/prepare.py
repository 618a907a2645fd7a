"""Write a pipeline's mock observation and score compression ahead of a run."""

import argparse
from contextlib import nullcontext
from typing import Any

from cosmosis.runtime import mpi_pool, process_pool

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.progress import log_to_console
from sbi_sampler.cosmosis.gaussian_mock import mocks_in
from sbi_sampler.cosmosis.pipeline.executors import Executors
from sbi_sampler.cosmosis.pipeline.loading import add_pipeline_arguments, loaded_pipeline
from sbi_sampler.cosmosis.score_module import TheoryRecipe, compressors_in
from sbi_sampler.execution.blinding import say
from sbi_sampler.execution.exits import errors_end_the_job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    parallel = parser.add_mutually_exclusive_group()
    parallel.add_argument("--smp", type=int, default=0, metavar="N", help="use N processes")
    parallel.add_argument("--mpi", action="store_true", help="use every rank under mpirun")


def run(args: argparse.Namespace) -> int:
    log_to_console()
    pool = _pool(args)
    with errors_end_the_job(pool) if args.mpi else nullcontext():
        with loaded_pipeline(args) as pipeline, Executors(pipeline, pool) as executors:
            if pool is None or pool.is_master():
                executors.assemble()
                _prepare(pipeline, executors)
            else:
                executors.serve()
        if pool:
            pool.close()
    return 0


def _pool(args: argparse.Namespace) -> Any:
    if args.smp < 0:
        raise SbiError("--smp must be a positive number of processes.")
    if not args.mpi:
        return process_pool.Pool(args.smp) if args.smp else None
    try:
        return mpi_pool.MPIPool()
    except RuntimeError:
        raise SbiError("--mpi needs mpi4py and an MPI library.") from None


def _prepare(pipeline: Any, executors: Executors) -> None:
    mocks, compressors = mocks_in(pipeline), compressors_in(pipeline.modules)
    if not (mocks or compressors):
        say("Nothing to prepare: no module makes a mock observation or compresses.")
    for mock in mocks:  # first, so that the workers find them ready
        say(f"{mock.file} holds the mock observation: {len(mock.observation['data'])} points")
    for compressor in compressors:
        arrays = compressor.prepare(executors.start(TheoryRecipe(compressor.place.index)))
        summaries, points = arrays["weights"].shape
        say(f"{compressor.file} holds the compression: {points} points to {summaries}")
