"""End a job with its cause and a non-zero status, where CosmoSIS would hang it."""

import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from sbi_sampler.core.errors import SbiError


class Stopped(BaseException):
    """Not an Exception, so that it is never recorded as a failed simulation."""


@contextmanager
def errors_end_the_job(pool: Any) -> Iterator[None]:
    try:
        with _stopped_by_sigterm():
            yield
    except SbiError as error:
        if error.__cause__ is not None:  # a module's own exception
            traceback.print_exception(error.__cause__)
        _end(pool, f"ERROR: {error}", 1)
    except (Stopped, KeyboardInterrupt) as stop:
        number = signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT
        _end(
            pool,
            "Stopped. Finished simulations are stored; the same command resumes.",
            128 + number,
        )
    except BaseException:
        if not hasattr(pool, "comm"):
            raise
        traceback.print_exc()
        _end(pool, f"ERROR: rank {pool.rank} failed, for the reason above.", 1)


@contextmanager
def _stopped_by_sigterm() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise Stopped

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def _end(pool: Any, message: str, status: int) -> NoReturn:
    sys.stdout.flush()
    print(f"sbi: {message}", file=sys.stderr, flush=True)
    if hasattr(pool, "comm"):
        time.sleep(0.3)  # the launcher drops output that it has not yet forwarded
        pool.comm.Abort(status)
    raise SystemExit(status)
