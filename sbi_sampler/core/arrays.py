"""Arrays, and the few operations that let one model run in NumPy and in TensorFlow."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Tensor = Any  # a NumPy array, or a TensorFlow tensor that may be being traced


def namespace_of(x: Tensor) -> Any:
    """NumPy or, for a TensorFlow tensor, its functions under NumPy's names."""
    return np if isinstance(x, np.ndarray | np.generic) else _tensorflow()


def log_sum_exp(x: Tensor, axis: int) -> Tensor:
    xp = namespace_of(x)
    largest = xp.maximum(xp.max(x, axis, keepdims=True), -1e30)
    return xp.sum(largest, axis) + xp.log(xp.sum(xp.exp(x - largest), axis))


@functools.cache
def _tensorflow() -> SimpleNamespace:
    import tensorflow as tf

    alike = "abs broadcast_to cos cosh exp maximum minimum ones_like reshape roll sin sinh split"
    alike += " sqrt stack tanh where zeros_like"
    return SimpleNamespace(
        **{name: getattr(tf, name) for name in alike.split()},
        arcsinh=tf.asinh,
        astype=tf.cast,
        clip=tf.clip_by_value,
        concatenate=tf.concat,
        isfinite=tf.math.is_finite,
        log=tf.math.log,
        log1p=tf.math.log1p,
        max=tf.reduce_max,
        mean=tf.reduce_mean,
        sum=tf.reduce_sum,
        take=tf.gather,
    )


def unmasked(values: Any) -> Array:
    """A float64 copy, with NaN where a masked array hides a value."""
    return np.array(np.ma.filled(np.ma.asarray(values, float), np.nan))


def same(a: Any, b: Any) -> bool:
    """Equal, but for the last bits, which threaded sums change from one run to the next."""
    if np.asarray(a).dtype.kind not in "fc" or np.shape(a) != np.shape(b):
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=1e-9, atol=0, equal_nan=True)
