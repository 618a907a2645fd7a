"""Small networks that predict a few numbers from a long, whitened vector."""

import math

import numpy as np
import tensorflow as tf

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.flows.weights import unpack

_CURVES, _WAVES, _HIDDEN = 4, 6, 32


class StackedRegressor:
    """Its density is a unit Gaussian about its prediction, so the flows' training is least squares.

    Each point passes through a few learned curves, and is multiplied by itself and its neighbour.
    These are pooled with weights that are smooth along the vector, which a few hundred rows can
    teach. Weights for single points are added, and learn more slowly.
    """

    def __init__(self, inputs: int, outputs: int, members: int) -> None:
        self.members = members
        position = (np.arange(inputs) + 0.5) / inputs
        waves = np.cos(np.pi * np.outer(position, np.arange(min(inputs, _WAVES))))
        # Under Adam a smaller input learns more slowly, so early stopping favours plain averages.
        sizes = np.where(np.arange(waves.shape[1]) == 0, 0.5, 0.1)
        self._waves = (waves * sizes / np.linalg.norm(waves, axis=0)).astype(np.float32)
        pooled = (_CURVES + 2) * waves.shape[1] + outputs
        self._shapes = {
            "slopes": (_CURVES, 1),
            "offsets": (_CURVES, 1),
            "pointwise": (2 * inputs, outputs),
            "kernel": (pooled, _HIDDEN),
            "bias": (1, _HIDDEN),
            "output": (pooled + _HIDDEN, outputs),
            "intercept": (1, outputs),
        }

    def initial_weights(self, rng: np.random.Generator) -> Array:
        scales = {"slopes": 1.0, "offsets": 1.5, "kernel": 0.05}
        blocks = [
            scales.get(name, 0.0) * rng.standard_normal((self.members, math.prod(shape)))
            for name, shape in self._shapes.items()
        ]
        return np.hstack(blocks).astype(np.float32)

    def log_prob(self, flat: tf.Tensor, x: tf.Tensor, conditions: tf.Tensor) -> tf.Tensor:
        weights, vector = unpack(flat, self._shapes), conditions[:, :, None]
        slopes, offsets = weights["slopes"][:, None], weights["offsets"][:, None]
        # Each curve is roughly centred, or its pooled mean would swamp the rest.
        centre = (tf.tanh(offsets + slopes) + tf.tanh(offsets - slopes)) / 2
        curves = tf.tanh(slopes * vector + offsets) - centre
        squares = 8 * tf.math.log1p(vector**2 / 16) - 0.5  # tamed in the far tails
        neighbours = tf.math.asinh(vector * tf.roll(vector, 1, axis=-1))
        pooled = tf.concat([curves, squares, neighbours], axis=2) @ self._waves

        points = tf.concat([conditions, squares[:, :, 0]], axis=-1) / (2 * conditions.shape[-1])
        features = tf.concat(
            [tf.reshape(pooled, (*x.shape[:2], -1)), points @ weights["pointwise"]], axis=-1
        )
        hidden = tf.tanh(features @ weights["kernel"] + weights["bias"])
        prediction = tf.concat([features, hidden], axis=-1) @ weights["output"] / 4
        prediction += weights["intercept"] + features[..., -x.shape[-1] :]
        return -tf.reduce_sum((x - prediction) ** 2, axis=-1) / 2
