"""Conditional MAFs stacked along a leading axis, so that one program evaluates them all.

A flow with its initial weights is the identity.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.estimators.flows.distributions import sinh_arcsinh
from sbi_sampler.estimators.flows.weights import (
    Shapes,
    Weights,
    identity_weights,
    total_size,
    unpack,
)

_KNOTS = np.linspace(-2.4, 2.4, 9, dtype=np.float32)
_KNOT_WIDTH = 0.2
_MOST_LOG_SCALE = 4.0
_FRONT_PACE = 4.0


@dataclass(frozen=True, eq=False)
class StackedMaf:
    """Each MADE has its own order of the variables: `orders[layer]` has a row for each member.

    Deeper members come first, so that those with a given layer are a leading slice.

    With `shaped`, a member starts with a *front*: a learned linear map, a shift and a scale that
    are linear in the conditions, and a skew and a tail weight for each axis. The front has few
    weights, so it can be learned alone from few points. A spline for each axis follows the MADEs.
    """

    dimensions: int
    conditions: int
    members: int
    orders: tuple[Array, ...]
    shaped: bool
    hidden: int

    @classmethod
    def random(
        cls,
        dimensions: int,
        conditions: int,
        depths: tuple[int, ...],
        rng: np.random.Generator,
        *,
        shaped: bool,
        hidden: int = 50,
    ) -> StackedMaf:
        """A member for each of `depths`, with that many MADEs."""
        orders = tuple(
            np.array([rng.permutation(dimensions) + 1 for depth in depths if depth > layer])
            for layer in range(max(depths))
        )
        return cls(dimensions, conditions, len(depths), orders, shaped, max(hidden, 2 * dimensions))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StackedMaf) and self._structure == other._structure

    def __hash__(self) -> int:
        return hash(self._structure)

    @property
    def _structure(self) -> tuple:
        orders = tuple(tuple(layer.flat) for layer in self.orders)
        return self.dimensions, self.conditions, self.members, orders, self.shaped, self.hidden

    @functools.cached_property
    def _masks(self) -> dict[str, Array]:
        masks = {}
        for layer, orders in enumerate(self.orders):
            each = [made_masks(order, self.conditions, self.hidden) for order in orders]
            for index, stacked in enumerate(zip(*each, strict=True)):
                masks[f"{layer}.{index}"] = np.array(stacked, np.float32)
        return masks

    @functools.cached_property
    def _shapes(self) -> Shapes:
        size, shapes = self.dimensions, {}
        if self.shaped:
            shapes = {"mixing": (size, size), "trend": (self.conditions, 2 * size)}
            shapes["front"] = (4, size)
        if self.shaped and self.orders:
            shapes["spline"] = (len(_KNOTS) + 1, size)
        for name, mask in self._masks.items():
            shapes |= {f"kernel{name}": mask.shape[1:], f"bias{name}": (1, mask.shape[2])}
        return shapes

    def paces(self, made_pace: float) -> Array:
        """Factors on the weights. Under Adam they set each one's learning rate.

        The front's are the first in each member's row. They are few, so can afford to be quick.
        """
        front_size = self.shaped * self.dimensions * (self.dimensions + 2 * self.conditions + 4)
        is_front = np.arange(total_size(self._shapes)) < front_size
        return np.where(is_front, _FRONT_PACE, made_pace).astype(np.float32)

    def initial_weights(self, rng: np.random.Generator, front: Array | None = None) -> Array:
        """The identity or, given the weights of a stack of fronts, that stack."""
        weights = identity_weights(self._shapes, self.members, rng)
        if front is not None:
            weights[:, : front.shape[1]] = front
        return weights

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        normal, log_jacobian = self.normalise(flat, x, conditions)
        return normal_log_prob(normal) + log_jacobian

    def normalise(self, flat: Tensor, x: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """The map to a standard normal, and the logarithm of its Jacobian determinant."""
        xp, weights = namespace_of(x), unpack(flat, self._shapes)
        log_slopes = xp.zeros_like(x)
        if self.shaped:
            x, log_slopes = _front(weights, x, conditions)
        finished = []
        # Through tfp.bijectors.MaskedAutoregressiveFlow, training takes 1.3 times as long
        # (compiling and 2,000 steps, in 12 dimensions). It is the tests' reference instead.
        for layer, members in enumerate(map(len, self.orders)):
            if members < x.shape[0]:
                finished.append((x[members:], log_slopes[members:]))
                x, log_slopes, conditions = x[:members], log_slopes[:members], conditions[:members]
            shift, log_scale = self._made(weights, layer, x, conditions)
            x, log_slopes = (x - shift) * xp.exp(-log_scale), log_slopes - log_scale
        x, log_slopes = (
            xp.concatenate(parts, 0)
            for parts in zip((x, log_slopes), *reversed(finished), strict=True)
        )
        if "spline" in weights:
            x, log_slope = _spline(weights["spline"], x)
            log_slopes += log_slope
        return x, xp.sum(log_slopes, -1)

    def _made(
        self, weights: Weights, layer: int, x: Tensor, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        xp = namespace_of(x)
        values = xp.concatenate([x, conditions], -1)
        for index in range(3):
            mask = self._masks[f"{layer}.{index}"]
            values = values @ (weights[f"kernel{layer}.{index}"][: len(mask)] * mask)
            values += weights[f"bias{layer}.{index}"][: len(mask)]
            values = xp.tanh(values) if index < 2 else values
        return values[..., : self.dimensions], bounded(values[..., self.dimensions :])


def made_masks(
    order: Array, conditions: int, hidden: int, least_degree: int = 0
) -> tuple[Array, Array, Array]:
    """Hidden units of degree 0 see only the conditions, so the first output depends on them too."""
    inputs = np.r_[order, np.zeros(conditions)]
    units = least_degree + np.arange(hidden) % (len(order) - least_degree)
    return inputs[:, None] <= units, units[:, None] <= units, units[:, None] < np.tile(order, 2)


def _front(weights: Weights, x: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
    # Two triangular factors can rotate, and their determinant is one.
    xp, size = namespace_of(x), x.shape[-1]
    identity, below = np.eye(size, dtype=np.float32), np.tri(size, k=-1, dtype=np.float32)
    mixing = (weights["mixing"] * below + identity) @ (weights["mixing"] * below.T + identity)
    offset, log_size, skew, log_tail = xp.split(weights["front"], 4, 1)
    trend = conditions @ (weights["trend"] / conditions.shape[-1])
    log_scale = bounded(trend[..., size:] + log_size)
    x = (x @ mixing - trend[..., :size] - offset) * xp.exp(-log_scale)
    x, log_slopes = sinh_arcsinh(x, skew, xp.exp(xp.tanh(log_tail)))
    return x, log_slopes - log_scale


def _spline(log_slopes: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """A piecewise-linear map with rounded corners. It needs no search for the bin.

    TensorFlow Probability has no such bijector, and saved weights mean nothing to its own spline.
    """
    xp = namespace_of(x)
    slopes = xp.exp(bounded(3 * log_slopes))[:, None]
    changes = slopes[:, :, 1:] - slopes[:, :, :-1]
    distance = x[:, :, None] - _KNOTS[:, None]
    radius = xp.sqrt(distance * distance + _KNOT_WIDTH**2)
    outer = (slopes[:, :, 0] + slopes[:, :, -1]) / 2
    at_zero = np.hypot(_KNOTS, _KNOT_WIDTH, dtype=np.float32)[:, None]
    value = outer * x + xp.sum(changes * (radius - at_zero), 2) / 2
    return value, xp.log(outer + xp.sum(changes * distance / radius, 2) / 2)


def bounded(log_scale: Tensor) -> Tensor:
    return _MOST_LOG_SCALE * namespace_of(log_scale).tanh(log_scale / _MOST_LOG_SCALE)
