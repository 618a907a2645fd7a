"""A stack of networks keeps all its weights in one (members, size) tensor."""

import math
from collections.abc import Mapping
from typing import Protocol

import tensorflow as tf

Shapes = Mapping[str, tuple[int, int]]
Weights = dict[str, tf.Tensor]


class StackedDensity(Protocol):
    members: int

    def log_prob(self, flat: tf.Tensor, x: tf.Tensor, conditions: tf.Tensor) -> tf.Tensor:
        """(members, rows) log-densities of (members, rows, columns) inputs."""


def unpack(flat: tf.Tensor, shapes: Shapes) -> Weights:
    pieces = tf.split(flat, [math.prod(shape) for shape in shapes.values()], axis=1)
    return {
        name: tf.reshape(piece, (flat.shape[0], *shape))
        for (name, shape), piece in zip(shapes.items(), pieces, strict=True)
    }
