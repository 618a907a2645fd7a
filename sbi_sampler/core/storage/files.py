"""Files that are never seen half-written, and locks that end with their process."""

import errno
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from weakref import WeakValueDictionary

from sbi_sampler.core.errors import SbiError

# A process never conflicts with its own fcntl lock, and loses it by closing the file once more.
_held: WeakValueDictionary[tuple[int, Path], BinaryIO] = WeakValueDictionary()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_error(path: Path, error: OSError) -> SbiError:
    return SbiError(
        f"Cannot write to {path}: {error.strerror or error}. Finished simulations are safe; "
        "mend that and run the same command again."
    )


def lock(path: Path, *, wait: bool) -> BinaryIO:
    """Hold `path` until the returned file closes. Unless it may `wait`: BlockingIOError."""
    path.parent.mkdir(parents=True, exist_ok=True)
    key = os.getpid(), path.resolve()
    while (holder := _held.get(key)) and not holder.closed:
        if not wait:
            raise BlockingIOError
        time.sleep(0.05)
    _held[key] = file = path.open("ab")
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))  # Cray DVS has no flock
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):  # any other means there are no locks here
            file.close()
            raise BlockingIOError from None
    return file


def unused_path(path: Path) -> Path:
    """`name.kept-1.ext`, or the first higher number that is free."""
    number = 1
    while (candidate := path.with_name(f"{path.stem}.kept-{number}{path.suffix}")).exists():
        number += 1
    return candidate
