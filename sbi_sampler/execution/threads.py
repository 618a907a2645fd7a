"""Share a machine's cores among the processes that simulate on it."""

import os
import platform
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

from threadpoolctl import threadpool_limits

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Seat:
    """Where a process may run. A scheduler or a launcher often allows only some of the cores."""

    host: str
    cores: frozenset[int]

    @classmethod
    def here(cls) -> Seat:
        allowed = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
        return cls(platform.node(), frozenset(allowed(0)))


def threads_for(seat: Seat, everyone: Sequence[Seat]) -> int:
    sharers = sum(other.host == seat.host and bool(other.cores & seat.cores) for other in everyone)
    return max(1, len(seat.cores) // sharers)


def local_threads(processes: int) -> int:
    return threads_for(Seat.here(), [Seat.here()] * processes)


def limit_threads(threads: int) -> ExitStack:
    """Limit threads until the result closes, unless the user has set a number.

    BLAS gets one, because its results depend on the number and a seed's simulations must not.
    The environment reaches the libraries and the processes that have yet to start.
    """
    limits = ExitStack()
    if "OMP_NUM_THREADS" not in os.environ:
        blas = {name: os.environ.get(name, "1") for name in _BLAS_VARIABLES}
        limits.enter_context(mock.patch.dict(os.environ, blas, OMP_NUM_THREADS=str(threads)))
        limits.enter_context(threadpool_limits({"openmp": threads, "blas": 1}))
    return limits


def one_thread() -> threadpool_limits:
    """Threads change the last bits of a result, and with them every later simulation."""
    return threadpool_limits(1, user_api="blas")
