"""Simulate on MPI ranks, each taking its next point as it finishes the last.

CosmoSIS's own map splits the work ahead of time and leaves idle ranks spinning.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sbi_sampler.simulation.records import Executor, Outcome, Receiver, Request

# With more ranks than this, keeping them fed is worth more than rank 0's own simulations.
_MOST_RANKS_WITH_WORKING_ROOT = 16


def ranks_on_this_machine(comm: Any) -> int:
    """Every rank must call this."""
    from mpi4py import MPI

    return comm.allgather(MPI.Get_processor_name()).count(MPI.Get_processor_name())


class MpiPool:
    """Runs on rank 0, which simulates with `local` while a thread feeds the other ranks.

    `orders` are the arguments with which each of those starts its own executor.
    """

    def __init__(self, comm: Any, orders: tuple, local: Executor) -> None:
        from mpi4py import MPI

        self._comm, self._local = comm, local
        has_threads = MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        self._root_works = comm.size == 1 or (
            has_threads and comm.size <= _MOST_RANKS_WITH_WORKING_ROOT
        )
        for rank in range(1, comm.size):
            comm.send(orders, rank)

    def run(self, requests: Sequence[Request], receive: Receiver) -> None:
        waiting, receiving, abandoned = deque(requests), threading.Lock(), threading.Event()

        def take() -> Request | None:
            try:
                return waiting.popleft()
            except IndexError:
                return None

        def receive_alone(request: Request, outcome: Outcome) -> None:
            with receiving:
                receive(request, outcome)

        if not self._root_works:
            return self._feed(take, receive, abandoned)
        with ThreadPoolExecutor(1) as thread:
            try:
                feeding = thread.submit(self._feed, take, receive_alone, abandoned)
                while not (feeding.done() and feeding.exception()) and (request := take()):
                    self._local.run([request], receive_alone)
                feeding.result()
            finally:
                abandoned.set()

    def _feed(
        self, take: Callable[[], Request | None], receive: Receiver, abandoned: threading.Event
    ) -> None:
        busy: dict[int, Request] = {}

        def assign(rank: int) -> None:
            if request := take():
                busy[rank] = request
                self._comm.send(request, rank)

        for rank in range(1, self._comm.size):
            assign(rank)
        while busy and (message := _next_message(self._comm, 0.002, abandoned)):
            rank, outcome = message
            receive(busy.pop(rank), outcome)
            assign(rank)


def serve(comm: Any, start: Callable[..., Executor]) -> None:
    """The other ranks' loop. It ends at CosmoSIS's own closing message."""
    executor, never = None, threading.Event()
    while True:
        message = _next_message(comm, 0.01, never)
        if isinstance(message, tuple):
            executor = start(*message)
        elif isinstance(message, Request) and executor:
            executor.run([message], lambda _, outcome: comm.send((comm.rank, outcome), 0))
        else:
            return


def _next_message(comm: Any, longest_sleep: float, abandoned: threading.Event) -> Any:
    """A blocking receive would spin at full speed, so poll, less often the longer it takes."""
    sleep = 2e-5
    while not abandoned.is_set():
        if message := comm.improbe():
            return message.recv()
        time.sleep(sleep)
        sleep = min(1.2 * sleep, longest_sleep)
    return None
