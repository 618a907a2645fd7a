"""Small networks of two hidden layers, and the shift and scale that one gives a residual."""

from collections.abc import Sequence

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.estimators.flows.maf import bounded
from sbi_sampler.estimators.flows.weights import Shapes, Weights


def layer_shapes(name: str, inputs: int, hidden: int, outputs: int) -> Shapes:
    shapes: dict[str, tuple[int, int]] = {}
    for index, shape in enumerate([(inputs, hidden), (hidden, hidden), (hidden, outputs)]):
        shapes |= {f"kernel_{name}.{index}": shape, f"bias_{name}.{index}": (1, shape[1])}
    return shapes


def layers(
    weights: Weights, name: str, values: Tensor, masks: Sequence[Array | float] = (1.0, 1.0, 1.0)
) -> Tensor:
    """Softplus-like units bend from the start, so curvature is learned in few steps."""
    xp = namespace_of(values)
    for index, mask in enumerate(masks):
        values = values @ (weights[f"kernel_{name}.{index}"] * mask)
        values += weights[f"bias_{name}.{index}"]
        if index < 2:
            values = (values + xp.sqrt(values * values + 4) - 2) / 2
    return values


def squashed(values: Tensor) -> Tensor:
    """Nearly unchanged within a few units, and logarithmic beyond."""
    return 4 * namespace_of(values).arcsinh(values / 4)


def trend_shapes(dimensions: int, conditions: int, hidden: int) -> Shapes:
    return layer_shapes("trend", conditions, hidden, 2 * dimensions)


def trend(weights: Weights, conditions: Tensor) -> tuple[Tensor, Tensor]:
    """A shift and a log-scale. The scale learns more slowly, or it would hide a wrong shift."""
    shift, log_scale = namespace_of(conditions).split(layers(weights, "trend", conditions), 2, -1)
    return shift, bounded(log_scale / 3)
