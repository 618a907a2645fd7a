"""A stack of networks keeps all its weights in one (members, size) tensor."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Protocol

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of

type Shapes = Mapping[str, tuple[int, int]]
type Weights = dict[str, Tensor]


class StackedDensity(Hashable, Protocol):
    """Written once, with `namespace_of`: it trains in TensorFlow and is evaluated in NumPy."""

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        """(members, rows) log-densities of (members, rows, columns) inputs."""


def unpack(flat: Tensor, shapes: Shapes) -> Weights:
    xp, sizes = namespace_of(flat), [math.prod(shape) for shape in shapes.values()]
    # NumPy splits at indices, and TensorFlow into sizes.
    cuts = sizes if xp is not np else list(itertools.accumulate(sizes))[:-1]
    return {
        name: xp.reshape(piece, (flat.shape[0], *shape))
        for (name, shape), piece in zip(shapes.items(), xp.split(flat, cuts, 1), strict=True)
    }


def identity_weights(shapes: Shapes, members: int, rng: np.random.Generator) -> Array:
    """Zero, but for the hidden layers. An output layer's name ends in `.2`."""
    blocks = []
    for name, (rows, columns) in shapes.items():
        is_hidden = name.startswith("kernel") and not name.endswith(".2")
        scale = is_hidden / np.sqrt(rows)
        blocks.append(scale * rng.standard_normal((members, rows * columns)))
    return np.hstack(blocks).astype(np.float32)


def total_size(shapes: Shapes) -> int:
    return sum(math.prod(shape) for shape in shapes.values())
