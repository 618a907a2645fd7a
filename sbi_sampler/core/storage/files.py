"""Files that are never seen half-written, and locks that end with their process."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sbi_sampler.core.errors import SbiError

_NO_LOCKS_HERE = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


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
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno not in _NO_LOCKS_HERE:  # some cluster file systems have none
            file.close()
            raise
    return file


def unused_path(path: Path) -> Path:
    """`name.kept-1.ext`, or the first higher number that is free."""
    number = 1
    while (candidate := path.with_name(f"{path.stem}.kept-{number}{path.suffix}")).exists():
        number += 1
    return candidate
