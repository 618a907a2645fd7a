"""Mend what CosmoSIS does around its own samplers, such as emcee.

Under `--smp`, their functions find the pipeline in a global, which a worker inherits only if it is
forked, and Python no longer forks by default. But a fork deadlocks in TensorFlow or OpenMP once the
parent has used them. Workers are then spawned, set the pipeline up again, and are given the global.
"""

import copy
import functools
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from unittest import mock

import cosmosis.main
from cosmosis.runtime import process_pool

from sbi_sampler.cosmosis.options import is_blind
from sbi_sampler.cosmosis.pipeline.executors import PipelineCopy
from sbi_sampler.execution.blinding import channels_closed, say
from sbi_sampler.execution.processes import starting_workers


def mend_local_pools() -> None:
    main_loop = cosmosis.main.sampler_main_loop
    if getattr(main_loop, "mends_local_pools", False):
        return

    @functools.wraps(main_loop)
    def main_loop_with_workers(sampler: Any, output: Any, pool: Any, is_root: bool) -> None:
        with _workers_for(sampler, pool):
            main_loop(sampler, output, pool, is_root)

    vars(main_loop_with_workers)["mends_local_pools"] = True
    cosmosis.main.sampler_main_loop = main_loop_with_workers
    vars(process_pool)["multiprocessing"] = multiprocessing.get_context("fork")
    # CosmoSIS crashes on a missing attribute here as soon as any sampler finishes.
    process_pool.Pool.allreduce = lambda _, count: count


@contextmanager
def _workers_for(sampler: Any, pool: Any) -> Iterator[None]:
    pipeline, home = sampler.pipeline, type(sampler).__module__
    is_unsafe = pipeline.run_count or "tensorflow" in sys.modules
    is_stock = isinstance(pool, process_pool.Pool) and home.startswith("cosmosis.")
    if not (is_stock and is_unsafe and (build := PipelineCopy.of(pipeline))):
        yield
        return
    shared = {
        name: None if value is pipeline else _detached(sampler)
        for name, value in vars(sys.modules[home]).items()
        if value is pipeline or value is sampler
    }
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(pool.size, spawn, _set_globals, (build, home, shared)) as workers:

        def spawned_map(_: Any, function: Any, tasks: Any) -> list[Any]:
            with starting_workers():  # workers start as tasks arrive
                results = workers.map(function, tasks)
            return list(results)

        with mock.patch.object(process_pool.Pool, "map", spawned_map):
            yield


def _detached(sampler: Any) -> Any:
    """A copy that can be sent to a worker."""
    detached = copy.copy(sampler)
    for name, value in vars(sampler).items():
        if name in ("pipeline", "output", "pool", "ini") or isinstance(value, Iterator):
            setattr(detached, name, None)
    return detached


def _set_globals(build: PipelineCopy, home: str, shared: dict[str, Any]) -> None:
    """Each of `shared` is a sampler, or None for the pipeline itself."""
    pipeline = build()
    for name, sampler in shared.items():
        if sampler:
            sampler.pipeline = pipeline
        setattr(import_module(home), name, sampler or pipeline)


def close_pools_once() -> None:
    """CosmoSIS closes its pool after each sampler, and once more as the command ends.

    Nobody receives that last message, and MPICH then often ends a finished job with status 9.
    """
    main_loop = cosmosis.main.sampler_main_loop

    def main_loop_closing_once(sampler: Any, output: Any, pool: Any, is_root: bool) -> None:
        if hasattr(pool, "comm"):
            vars(pool).pop("close", None)
        main_loop(sampler, output, pool, is_root)
        if hasattr(pool, "comm"):
            pool.close = lambda: None

    cosmosis.main.sampler_main_loop = main_loop_closing_once


def blind_every_sampler(our_name: str) -> None:
    """For the command. A sampler before or after ours runs the same modules near the same peak."""
    setup_output = cosmosis.main.setup_output

    @functools.wraps(setup_output)
    def closing_channels(sampler: Any, number: int, ini: Any, pool: Any, *rest: Any) -> Any:
        is_ours = our_name in ini.get("runtime", "sampler", fallback="").split()
        with channels_closed(is_ours and is_blind(ini)):
            return setup_output(sampler, number, ini, pool, *rest)

    cosmosis.main.setup_output = closing_channels
    vars(cosmosis.main)["print"] = say  # its banners, and the cause of an error in the config
