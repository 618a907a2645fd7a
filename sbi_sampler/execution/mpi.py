"""Simulate on MPI ranks, each taking its next point as it finishes the last.

CosmoSIS's own map splits the work ahead of time and leaves idle ranks spinning.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any

from sbi_sampler.core.errors import SbiError
from sbi_sampler.execution.exits import portable_error
from sbi_sampler.execution.threads import Seat, limit_threads, threads_for
from sbi_sampler.simulation.records import Executor, Outcome, Receiver, Request

log = logging.getLogger(__name__)

# With more ranks than this, keeping them fed is worth more than rank 0's own simulations.
_MOST_RANKS_WITH_WORKING_ROOT = 16
_LONGEST_STALL = 1.0
_SETUP_WAIT = 300.0
_ORDERS_FOLLOW = "orders follow"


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
        self._waiting: deque[tuple[Request, Receiver]] = deque()
        self._busy: dict[int, tuple[Request, Receiver]] = {}
        self._receiving = threading.Lock()
        for rank in range(1, comm.size):
            comm.send(_ORDERS_FOLLOW, rank)
        _broadcast(comm, orders)

    def submit(self, requests: Sequence[Request], receive: Receiver) -> None:
        def receive_alone(request: Request, outcome: Outcome) -> None:
            with self._receiving:
                receive(request, outcome)

        self._waiting += [(request, receive_alone) for request in requests]
        for rank in range(1, self._comm.size):
            self._assign(rank)

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        abandoned, is_alone = threading.Event(), self._comm.size == 1

        def is_over() -> bool:
            with self._receiving:
                return abandoned.is_set() or until()

        if not (self._root_works or is_alone):
            return self._feed(is_over)
        with ThreadPoolExecutor(1) as thread:
            try:
                feeding = thread.submit(self._feed, is_over)
                while (
                    (is_alone or (self._root_works and not feeding.done()))
                    and not is_over()
                    and (task := self._take())
                ):
                    self._local.submit(task[:1], task[1])
                    self._local.wait()
                feeding.result()
            finally:
                abandoned.set()

    def close(self) -> None:
        """Receive what the ranks have begun, and release them."""
        self._waiting.clear()
        while self._busy:
            with suppress(SbiError):
                self._feed(lambda: False)
        for rank in range(1, self._comm.size):
            self._comm.send(None, rank)

    def _take(self) -> tuple[Request, Receiver] | None:
        with suppress(IndexError):  # two threads take from it
            return self._waiting.popleft()
        return None

    def _assign(self, rank: int) -> None:
        if rank not in self._busy and (task := self._take()):
            self._busy[rank] = task
            self._comm.send(task[0], rank)

    def _feed(self, is_over: Callable[[], bool]) -> None:
        while self._busy and (message := _next_message(self._comm, is_over, 0.002, self._on_stall)):
            rank, outcome = message
            request, receive = self._busy.pop(rank)
            if isinstance(outcome, SbiError):
                raise outcome
            receive(request, outcome)
            self._assign(rank)

    def _on_stall(self) -> None:
        """A module that keeps Python's lock (Cython, f2py) starves the thread, and so the ranks."""
        if self._root_works and self._comm.size > 3:
            self._root_works = False
            log.info("rank 0 now only hands out points: its simulations held up the other ranks")


def serve(comm: Any, start: Callable[..., Executor]) -> None:
    """The other ranks' loop. It ends at any message that is not ours, such as CosmoSIS's last."""
    executor = None
    while True:
        message = _next_message(comm)
        if message == _ORDERS_FOLLOW:
            executor = start(*_broadcast(comm, None))
        elif isinstance(message, Request) and executor:
            try:
                executor.submit([message], lambda _, outcome: comm.send((comm.rank, outcome), 0))
                executor.wait()
            except Exception as error:
                comm.send((comm.rank, portable_error(error, f"Rank {comm.rank}")), 0)
        else:
            return


def together[T](comm: Any, local: Executor, lead: Callable[[Executor], T]) -> T:
    """On every rank of a script: rank 0 calls `lead`, and all get its result or its error."""
    comm = comm.Dup()
    result: Any = SbiError("Rank 0 failed, for the reason that it gives.")
    if comm.rank:
        with limit_threads(answer_the_roll(comm)):
            serve(comm, lambda: local)
        if isinstance(found := _broadcast(comm, None), SbiError):
            raise found
        return found
    try:
        with (
            limit_threads(call_the_roll(comm, math.inf)),
            closing(MpiPool(comm, (), local)) as pool,
        ):
            result = lead(pool)
        return result
    finally:
        _broadcast(comm, result)


def _broadcast(comm: Any, value: Any) -> Any:
    """From rank 0. A plain message cannot pass 2 GiB, which a large covariance does."""
    from mpi4py.util import pkl5

    return pkl5.Intracomm(comm).bcast(value, 0)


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
