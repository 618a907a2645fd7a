"""End a job with its cause and a non-zero status, where CosmoSIS would hang it."""

import ctypes
import faulthandler
import os
import platform
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from sbi_sampler.core.errors import SbiError
from sbi_sampler.execution.blinding import error_stream, say_error, say_traceback

_signals_received: list[int] = []


class Stopped(BaseException):
    """Not an Exception, so that it is never recorded as a failed simulation."""


class _Ended(SystemExit):
    """The cause has been printed."""


def raise_if_stopped() -> None:
    if _signals_received:
        raise Stopped


def report_crashes() -> None:
    """Say where a segfault happens, and end an MPI job at an exception outside the sampler."""
    if not faulthandler.is_enabled():
        with suppress(AttributeError, OSError, ValueError):  # a notebook has no such file
            faulthandler.enable(all_threads=False)
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and mpi.COMM_WORLD.size > 1:
        sys.excepthook = lambda _, error, __: _end_with_traceback(mpi.COMM_WORLD, error)


@contextmanager
def errors_end_the_job(pool: Any) -> Iterator[None]:
    comm = getattr(pool, "comm", None)
    try:
        with _stopped_by_signals(), _compiled_exit_fails(comm):
            yield
    except _Ended:
        raise
    except SbiError as error:
        if error.__cause__ is not None:  # a module's own exception
            say_traceback(error.__cause__)
        _end(comm, f"ERROR: {error}", 1)
    except Stopped:
        if comm and comm.rank:
            time.sleep(2)  # every rank gets a scheduler's signal, and rank 0 speaks for them
        message = "Stopped. Finished simulations are stored; the same command resumes."
        _end(comm, message, 128 + _signals_received[0])
    except SystemExit as error:  # a module's `exit(0)` must not pass for a finished run
        _end_with_traceback(comm, error)
    except BaseException as error:
        if comm:
            _end_with_traceback(comm, error)
        raise


@contextmanager
def _stopped_by_signals() -> Iterator[None]:
    def stop(number: int, _: object) -> None:
        _signals_received.append(number)
        raise Stopped

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _signals_received.clear()
    previous = {number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)


@contextmanager
def _compiled_exit_fails(comm: Any) -> Iterator[None]:
    """Fortran's `stop` ends the process with status 0, which a queue takes for success."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    is_armed = True

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def at_exit(_: object) -> None:
        if is_armed:
            _say("ERROR: compiled code ended the process, as Fortran's `stop` does.")
            with suppress(AttributeError, OSError, ValueError):  # a notebook has no such file
                faulthandler.dump_traceback(error_stream(), all_threads=False)
            _abort(comm, 1)
            os._exit(1)

    libc, owner = ctypes.CDLL(None), ctypes.c_void_p(id(at_exit))
    libc["__cxa_atexit"](at_exit, None, owner)
    try:
        yield
    finally:
        is_armed = False
        libc["__cxa_finalize"](owner)  # calls the handler and forgets it, while Python still runs


def exit_in_the_end_with(status: int) -> None:
    """For the `cosmosis` script, whose last line is `sys.exit`. Until then all goes on as usual."""
    leave = sys.exit
    vars(sys)["exit"] = lambda theirs=None: leave(theirs or status)


def portable_error(error: Exception, who: str) -> SbiError:
    """What another process can be sent. The traceback is printed here."""
    if isinstance(error, SbiError):
        return error
    say_traceback(error)
    return SbiError(f"{who} failed with {type(error).__name__}: {error}")


def _end_with_traceback(comm: Any, error: BaseException) -> NoReturn:
    say_traceback(error)
    cause = traceback.format_exception_only(error)[-1].strip()
    _end(comm, f"ERROR: {f'rank {comm.rank}' if comm else 'the run'} ended with {cause}", 1)


def _say(message: str) -> None:
    with suppress(OSError):  # the log may be on the disk that is full
        sys.stdout.flush()
    with suppress(OSError):
        say_error(f"sbi: {message}")


def _end(comm: Any, message: str, status: int) -> NoReturn:
    _say(message)
    _abort(comm, status)
    raise _Ended(status)


def _abort(comm: Any, status: int) -> None:
    """Not every launcher ends the other ranks when one leaves."""
    if comm:
        time.sleep(0.3)  # the launcher drops output that it has not yet forwarded
        comm.Abort(status)


def shorten_setup_errors() -> None:
    """CosmoSIS loads samplers after the modules, so ours is not yet there to catch them."""
    if Path(sys.argv[0]).name == "cosmosis" and sys.excepthook is sys.__excepthook__:
        sys.excepthook = _report


def _report(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
    if isinstance(error, SbiError):
        sys.stdout.flush()
        say_error(f"sbi: ERROR: {error}")
    else:
        say_traceback(error)
