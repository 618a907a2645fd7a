"""Random streams and digests, each a pure function of a seed or a value."""

import hashlib
import random
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np


def generator(seed: int, *labels: int | str) -> np.random.Generator:
    """The stream that `labels` name within the run seeded by `seed`."""
    keys = [zlib.crc32(label.encode()) if isinstance(label, str) else label for label in labels]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=keys))


def derive_seed(seed: int, *labels: int | str) -> int:
    """A seed below 2**31, because CosmoSIS datablocks hold 32-bit integers."""
    return int(generator(seed, *labels).integers(2**31))


def seed_global_state(seed: int) -> None:
    """Seed the generators that third-party simulators draw from."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)


@contextmanager
def global_state_kept() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def digest(value: Any) -> str:
    return hashlib.sha256(repr(_plain(value)).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    """NumPy's text for a value is rounded, and differs between its releases."""
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
