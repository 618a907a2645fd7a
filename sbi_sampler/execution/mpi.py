"""Simulate on MPI ranks, each taking its next point as it finishes the last.

CosmoSIS's own map splits the work ahead of time and leaves idle ranks spinning.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sbi_sampler.core.errors import SbiError
from sbi_sampler.execution.threads import Seat, threads_for
from sbi_sampler.simulation.records import Executor, Outcome, Receiver, Request

log = logging.getLogger(__name__)

# With more ranks than this, keeping them fed is worth more than rank 0's own simulations.
_MOST_RANKS_WITH_WORKING_ROOT = 16
_LONGEST_STALL = 1.0
_SETUP_WAIT = 300.0


def call_the_roll(comm: Any, patience: float | None) -> int:
    """On rank 0: hear from every rank, tell it how many threads to use, and return our own number.

    A rank whose set-up raised never loaded the sampler, and waits in MPI_Finalize in silence.
    """
    patience = patience or _SETUP_WAIT
    seats, deadline = {0: Seat.here()}, time.monotonic() + patience
    while len(seats) < comm.size:
        if not (answer := _next_message(comm, lambda: time.monotonic() > deadline)):
            silent = min(set(range(comm.size)) - set(seats))
            raise SbiError(
                f"Rank {silent} did not set the pipeline up within {patience:g} s of rank 0. Its "
                "error is above; if it is only slow, raise [sbi] setup_wait."
            )
        seats[answer[0]] = answer[1]
    everyone = list(seats.values())
    for rank in range(1, comm.size):
        comm.send(threads_for(seats[rank], everyone), rank)
    return threads_for(seats[0], everyone)


def answer_the_roll(comm: Any) -> int:
    sending = comm.isend((comm.rank, Seat.here()), 0)
    threads = _next_message(comm)
    if not isinstance(threads, int):  # CosmoSIS closes the pool when rank 0 raises
        raise SbiError("Rank 0 failed before sampling began, for the reason above.")
    sending.wait()
    return threads


class MpiPool:
    """Runs on rank 0, which simulates with `local` while a thread feeds the other ranks.

    `orders` are the arguments with which each of those starts its own executor.
    """

    def __init__(self, comm: Any, orders: tuple, local: Executor) -> None:
        from mpi4py import MPI

        self._comm, self._local = comm, local
        has_threads = MPI.Query_thread() >= MPI.THREAD_SERIALIZED
        self._root_works = has_threads and comm.size <= _MOST_RANKS_WITH_WORKING_ROOT
        for rank in range(1, comm.size):
            comm.send(orders, rank)

    def run(self, requests: Sequence[Request], receive: Receiver) -> None:
        if self._comm.size == 1:
            return self._local.run(requests, receive)
        waiting, receiving, abandoned = deque(requests), threading.Lock(), threading.Event()
        busy: dict[int, Request] = {}

        def take() -> Request | None:
            try:
                return waiting.popleft()
            except IndexError:
                return None

        def assign(rank: int) -> None:
            if request := take():
                busy[rank] = request
                self._comm.send(request, rank)

        def receive_alone(request: Request, outcome: Outcome) -> None:
            with receiving:
                receive(request, outcome)

        def feed() -> None:
            while busy and (
                message := _next_message(self._comm, abandoned.is_set, 0.002, self._on_stall)
            ):
                rank, outcome = message
                receive_alone(busy.pop(rank), outcome)
                assign(rank)

        for rank in range(1, self._comm.size):
            assign(rank)
        if not self._root_works:
            return feed()
        with ThreadPoolExecutor(1) as thread:
            try:
                feeding = thread.submit(feed)
                while self._root_works and not feeding.done() and (request := take()):
                    self._local.run([request], receive_alone)
                feeding.result()
            finally:
                abandoned.set()

    def _on_stall(self) -> None:
        """A module that keeps Python's lock (Cython, f2py) starves the thread, and so the ranks."""
        if self._root_works and self._comm.size > 3:
            self._root_works = False
            log.info("rank 0 now only hands out points: its simulations held up the other ranks")


def serve(comm: Any, start: Callable[..., Executor]) -> None:
    """The other ranks' loop. It ends at CosmoSIS's own closing message."""
    executor = None
    while True:
        message = _next_message(comm)
        if isinstance(message, tuple):
            executor = start(*message)
        elif isinstance(message, Request) and executor:
            executor.run([message], lambda _, outcome: comm.send((comm.rank, outcome), 0))
        else:
            return


def _next_message(
    comm: Any,
    give_up: Callable[[], bool] = lambda: False,
    longest_sleep: float = 0.01,
    on_stall: Callable[[], None] = lambda: None,
) -> Any:
    """A blocking receive would spin at full speed, so poll, less often the longer it takes."""
    sleep = 2e-5
    while not give_up():
        polled = time.monotonic()
        if not (message := comm.improbe()):
            time.sleep(sleep)
            sleep = min(1.2 * sleep, longest_sleep)
        if time.monotonic() - polled > _LONGEST_STALL:
            on_stall()
        if message:
            return message.recv()
    return None
