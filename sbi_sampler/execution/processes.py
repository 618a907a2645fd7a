"""Simulate in other processes on this machine, surviving their crashes.

Workers are spawned and set the pipeline up again: a fork would deadlock in any module that has
already used TensorFlow or OpenMP.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import types
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any
from unittest import mock

import cloudpickle

from sbi_sampler.core.errors import SbiError
from sbi_sampler.execution.exits import portable_error, report_crashes
from sbi_sampler.simulation.records import (
    Executor,
    Outcome,
    Receiver,
    Request,
    SerialExecutor,
    Simulator,
)

_OF_MPI = ("PMI_", "PMIX_", "OMPI_", "HYDI_", "PALS_")
_TRIES = 2
_SECONDS_BETWEEN_CHECKS = 1.0
_READY = "ready"


@dataclass
class _Worker:
    process: Any
    connection: Connection
    is_ready: bool = False
    request: Request | None = None
    deadline: float = float("inf")


def local_executor(
    factory: Callable[[], Simulator],
    size: int,
    time_limit: float | None,
    start_method: str = "spawn",
) -> Executor:
    """Compiled code ignores signals, so only another process can be held to a time limit."""
    if size == 1 and time_limit is None:
        return SerialExecutor(factory())
    return LocalPool(factory, size, time_limit, start_method)


class LocalPool:
    """A worker that dies or passes `time_limit` is replaced, and its simulation is tried again."""

    def __init__(
        self,
        factory: Callable[[], Simulator],
        size: int,
        time_limit: float | None,
        start_method: str,
    ) -> None:
        self._context: Any = multiprocessing.get_context(start_method)
        self._factory = _ByValue(factory) if start_method == "spawn" else factory
        self._size, self._time_limit = size, time_limit
        self._workers: list[_Worker] = []
        self._waiting: deque[Request] = deque()
        self._receivers: dict[int, Receiver] = {}

    def submit(self, requests: Sequence[Request], receive: Receiver) -> None:
        self._waiting += requests
        self._receivers |= {request.index: receive for request in requests}
        self._hand_out()

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """After an error in one worker, the others finish what they have begun."""
        tries, errors = Counter[int](), list[SbiError]()
        while self._waiting or any(worker.request for worker in self._workers):
            self._hand_out()
            if until() and not errors:
                break
            for worker in self._with_news():
                request, outcome = worker.request, self._hear(worker)
                if isinstance(outcome, SbiError):
                    errors.append(outcome)
                elif request and outcome:
                    tries[request.index] += 1
                    if outcome.lost and tries[request.index] < _TRIES:
                        self._waiting.appendleft(request)
                    else:
                        self._receivers.pop(request.index)(request, outcome)
            if errors:
                self._waiting.clear()
        if errors:
            raise errors[0]

    def _hand_out(self) -> None:
        while self._waiting and len(self._workers) < self._size:
            self._workers.append(self._start())
        for worker in self._workers:
            if self._waiting and worker.is_ready and worker.request is None:
                self._assign(worker, self._waiting.popleft())

    def close(self) -> None:
        for worker in list(self._workers):
            self._retire(worker, grace=0.0 if worker.request or not worker.is_ready else 2.0)

    def _start(self) -> _Worker:
        ours, theirs = self._context.Pipe()
        process = self._context.Process(target=_work, args=(theirs, self._factory))
        with starting_workers():
            process.start()
        theirs.close()
        return _Worker(process, ours)

    def _assign(self, worker: _Worker, request: Request) -> None:
        worker.request = request
        rows = 1 if request.fast is None else 1 + len(request.fast)
        worker.deadline = time.monotonic() + rows * (self._time_limit or float("inf"))
        with suppress(OSError):  # it died while idle, which the next wait shows
            worker.connection.send(request)

    def _with_news(self) -> list[_Worker]:
        """A dead worker's pipe stays open if a program that it started lives on, so ask too."""
        patience = min(worker.deadline for worker in self._workers) - time.monotonic()
        connections = [worker.connection for worker in self._workers]
        speaking = wait(connections, min(max(patience, 0), _SECONDS_BETWEEN_CHECKS))
        return [
            w
            for w in self._workers
            if w.connection in speaking or time.monotonic() > w.deadline or not w.process.is_alive()
        ]

    def _hear(self, worker: _Worker) -> Outcome | SbiError | None:
        message = None
        if worker.connection.poll():
            with suppress(EOFError, OSError):
                message = worker.connection.recv()
        elif worker.process.is_alive():
            self._retire(worker)
            return Outcome(failure=f"passed the time limit of {self._time_limit:g} s", lost=True)
        if message is None:
            status = self._retire(worker, grace=1.0)
            if not worker.is_ready:
                raise SbiError(f"A worker died with status {status} while setting up.")
            return Outcome(failure=f"the worker died with status {status}", lost=True)
        if isinstance(message, SbiError):
            self._retire(worker, grace=1.0)
            return message
        worker.is_ready, worker.request, worker.deadline = True, None, float("inf")
        return None if message == _READY else message

    def _retire(self, worker: _Worker, grace: float = 0.0) -> int:
        self._workers.remove(worker)
        worker.connection.close()
        worker.process.join(grace)
        worker.process.kill()
        worker.process.join()
        return worker.process.exitcode


class _ByValue:
    """Carries a `function` that may be a lambda, or belong to a script or a notebook."""

    def __init__(self, function: Callable[[], Simulator]) -> None:
        try:
            self._pickled = cloudpickle.dumps(function)
        except Exception as error:
            raise SbiError(f"The simulator cannot be sent to another process: {error}") from error

    def __call__(self) -> Simulator:
        return cloudpickle.loads(self._pickled)()


@contextmanager
def starting_workers() -> Iterator[None]:
    """Hide what would mislead a spawned process.

    It would run the main script again, which may have no guard. And with the launcher's variables,
    a module's `import mpi4py` would take it for this rank.
    """
    plain = {name: value for name, value in os.environ.items() if not name.startswith(_OF_MPI)}
    with (
        mock.patch.dict(sys.modules, __main__=types.ModuleType("__main__")),
        mock.patch.dict(os.environ, plain, clear=True),
    ):
        yield


def _work(connection: Connection, factory: Callable[[], Simulator]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork inherits the parent's handler
    threading.Thread(target=_die_with_parent, daemon=True).start()
    report_crashes()
    try:
        simulator, message = factory(), _READY
        while request := _exchange(connection, message):
            message = simulator(request)  # type: ignore[assignment]
            sys.stdout.flush()
    except Exception as error:
        _exchange(connection, portable_error(error, "A worker"))


def _exchange(connection: Connection, message: object) -> Request | None:
    """None once the parent has no more use for this worker."""
    with suppress(EOFError, ConnectionError):
        connection.send(message)
        return connection.recv()
    return None


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
