"""Conditional MAFs stacked along a leading axis, so that one program evaluates them all.

A flow with its initial weights is the identity.
"""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.flows.weights import Weights, unpack

_KNOTS = np.linspace(-2.4, 2.4, 9, dtype=np.float32)
_KNOT_WIDTH = 0.2
_MOST_LOG_SCALE = 4.0


class StackedMaf:
    """Member m has `depths[m]` MADEs, each with its own random order of the variables.

    With `shaped`, a member starts with a *front*: a learned linear map, a shift and a scale that
    are linear in the conditions, and a skew and a tail weight for each axis. The front has few
    weights, so it can be learned alone from few points. A spline for each axis follows the MADEs.
    """

    def __init__(
        self,
        dimensions: int,
        conditions: int,
        depths: tuple[int, ...],
        rng: np.random.Generator,
        *,
        shaped: bool,
        hidden: int = 50,
    ) -> None:
        self.dimensions, self.conditions, self.shaped = dimensions, conditions, shaped
        self.depths = sorted(depths, reverse=True)  # so that a layer's members are a leading slice
        self.members = len(depths)
        hidden = max(hidden, 2 * dimensions) if depths[0] else 0
        self._shapes: dict[str, tuple[int, int]] = {}
        if shaped:
            self._shapes |= {
                "mixing": (dimensions, dimensions),
                "trend": (conditions, 2 * dimensions),
                "front": (4, dimensions),
            }
        if shaped and self.depths[0]:
            self._shapes["spline"] = (len(_KNOTS) + 1, dimensions)
        self._masks: dict[str, Array] = {}
        for layer in range(self.depths[0]):
            members = sum(depth > layer for depth in depths)
            masks = [_made_masks(dimensions, conditions, hidden, rng) for _ in range(members)]
            for index, stacked in enumerate(map(np.array, zip(*masks, strict=True))):
                self._masks[f"kernel{layer}.{index}"] = stacked.astype(np.float32)
                self._shapes[f"kernel{layer}.{index}"] = stacked.shape[1:]
                self._shapes[f"bias{layer}.{index}"] = (1, stacked.shape[2])

    def initial_weights(self, rng: np.random.Generator, front: Array | None = None) -> Array:
        """The identity or, given the weights of a stack of fronts, that stack."""
        blocks = []
        for name, (rows, columns) in self._shapes.items():
            is_hidden = name.startswith("kernel") and not name.endswith(".2")
            scale = is_hidden / np.sqrt(rows)
            blocks.append(scale * rng.standard_normal((self.members, rows * columns)))
        weights = np.hstack(blocks).astype(np.float32)
        if front is not None:
            weights[:, : front.shape[1]] = front
        return weights

    def log_prob(self, flat: tf.Tensor, x: tf.Tensor, conditions: tf.Tensor) -> tf.Tensor:
        normal, log_jacobian = self.normalise(flat, x, conditions)
        base = tfp.distributions.Normal(0.0, 1.0)
        return tf.reduce_sum(base.log_prob(normal), axis=-1) + log_jacobian

    def normalise(
        self, flat: tf.Tensor, x: tf.Tensor, conditions: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The map to a standard normal, and the logarithm of its Jacobian determinant."""
        weights = unpack(flat, self._shapes)
        log_slopes = tf.zeros_like(x)
        if self.shaped:
            x, log_slopes = _front(weights, x, conditions)
        finished = []
        for layer in range(self.depths[0]):
            members = len(self._masks[f"kernel{layer}.0"])
            if members < x.shape[0]:
                finished.append((x[members:], log_slopes[members:]))
                x, log_slopes, conditions = x[:members], log_slopes[:members], conditions[:members]
            shift, log_scale = self._made(weights, layer, x, conditions)
            x, log_slopes = (x - shift) * tf.exp(-log_scale), log_slopes - log_scale
        x, log_slopes = (
            tf.concat(parts, axis=0)
            for parts in zip((x, log_slopes), *reversed(finished), strict=True)
        )
        if "spline" in weights:
            x, log_slope = _spline(weights["spline"], x)
            log_slopes += log_slope
        return x, tf.reduce_sum(log_slopes, axis=-1)

    def _made(
        self, weights: Weights, layer: int, x: tf.Tensor, conditions: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        values = tf.concat([x, conditions], axis=-1)
        for index in range(3):
            mask = self._masks[f"kernel{layer}.{index}"]
            values = values @ (weights[f"kernel{layer}.{index}"][: len(mask)] * mask)
            values += weights[f"bias{layer}.{index}"][: len(mask)]
            values = tf.tanh(values) if index < 2 else values
        shift, log_scale = tf.split(values, 2, axis=-1)
        return shift, _bounded(log_scale)


def _made_masks(
    dimensions: int, conditions: int, hidden: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Hidden units of degree 0 see only the conditions, so the first output depends on them too."""
    order = rng.permutation(dimensions) + 1
    inputs, units = np.r_[order, np.zeros(conditions)], np.arange(hidden) % dimensions
    return inputs[:, None] <= units, units[:, None] <= units, units[:, None] < np.tile(order, 2)


def _front(weights: Weights, x: tf.Tensor, conditions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    # Two triangular factors can rotate, and their determinant is one.
    identity = tf.eye(x.shape[-1])
    lower = tf.linalg.band_part(weights["mixing"], -1, 0) * (1 - identity) + identity
    upper = tf.linalg.band_part(weights["mixing"], 0, -1) * (1 - identity) + identity
    offset, log_size, skew, log_tail = tf.split(weights["front"], 4, axis=1)
    trend = conditions @ weights["trend"] / conditions.shape[-1]
    shift, log_scale = tf.split(trend, 2, axis=-1)
    log_scale = _bounded(log_scale + log_size)
    x = (x @ (lower @ upper) - shift - offset) * tf.exp(-log_scale)
    bend = tfp.bijectors.SinhArcsinh(skew, tf.exp(tf.tanh(log_tail)))
    return bend.forward(x), bend.forward_log_det_jacobian(x, event_ndims=0) - log_scale


def _spline(log_slopes: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A piecewise-linear map with rounded corners. It needs no search for the bin."""
    slopes = tf.exp(_bounded(3 * log_slopes))[:, None]
    changes = slopes[:, :, 1:] - slopes[:, :, :-1]
    distance = x[:, :, None] - _KNOTS[:, None]
    radius = tf.sqrt(distance**2 + _KNOT_WIDTH**2)
    outer = (slopes[:, :, 0] + slopes[:, :, -1]) / 2
    at_zero = np.hypot(_KNOTS, _KNOT_WIDTH, dtype=np.float32)[:, None]
    value = outer * x + tf.reduce_sum(changes * (radius - at_zero), axis=2) / 2
    return value, tf.math.log(outer + tf.reduce_sum(changes * distance / radius, axis=2) / 2)


def _bounded(log_scale: tf.Tensor) -> tf.Tensor:
    return _MOST_LOG_SCALE * tf.tanh(log_scale / _MOST_LOG_SCALE)
