"""Messages and progress: bars on a terminal, plain lines in a batch log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 20.0


def log_to_console(level: int = logging.INFO) -> None:
    """Send the package's messages to standard output."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Formatter())
    package = logging.getLogger("sbi_sampler")
    package.handlers, package.propagate = [handler], False
    package.setLevel(level)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname}: " if record.levelno >= logging.WARNING else ""
        return f"sbi: {label}{record.getMessage()}"


def duration(seconds: float) -> str:
    """In the longest unit of which there are at least two."""
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 0.1 else f"{1000 * seconds:.2g} ms"


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], object]]:
    """Gives a function to call as each item finishes."""
    # Open MPI makes standard output a terminal even in a batch job, but not standard error.
    if sys.stdout.isatty() and sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        with tqdm(
            total=total, desc=f"sbi: {label}", unit="sim", file=sys.stdout, leave=False
        ) as bar:
            yield bar.update
        return

    done, start = 0, time.monotonic()
    last_line = start

    def advance() -> None:
        nonlocal done, last_line
        done, now = done + 1, time.monotonic()
        if now - last_line >= max(_SECONDS_BETWEEN_LINES, (now - start) / 10) and done < total:
            left = tqdm.format_interval((now - start) * (total - done) / done)
            log.info(f"{label}: {done} of {total} simulations, about {left} left")
            last_line = now

    yield advance
