"""Independent random streams, each a pure function of the run's seed and a label."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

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
