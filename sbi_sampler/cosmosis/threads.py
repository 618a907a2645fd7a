"""Share a machine's cores among the processes that simulate on it."""

import os
from contextlib import ExitStack

from threadpoolctl import threadpool_limits


def share_threads(processes_here: int) -> ExitStack:
    """Limit threads until the result closes, unless the user has set a number.

    BLAS always gets one, because its results depend on the number and a seed must not.
    """
    limits = ExitStack()
    if "OMP_NUM_THREADS" not in os.environ:
        cores = os.cpu_count() or 1
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
        threads = max(1, min(allowed, cores // processes_here))
        limits.enter_context(threadpool_limits({"openmp": threads, "blas": 1}))
    return limits
