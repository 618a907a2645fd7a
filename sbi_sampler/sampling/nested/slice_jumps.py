"""Proposals that carry a chain between modes, which slices seldom do.

Without them each mode's share of the live points is a random walk, and small modes die out.
"""

import math
from typing import NamedTuple

import tensorflow as tf

JUMPS = 12
_MOST_KERNELS = 512


class Jumps(NamedTuple):
    """By jump and chain. A ratio is that of the prior to the proposal, up to a constant."""

    points: tf.Tensor
    log_ratios: tf.Tensor
    start_log_ratio: tf.Tensor


def uniforms(shape: tuple[int, ...], key: tf.Tensor, stream: int) -> tf.Tensor:
    """Philox's numbers for `key`, a seed and a count. TensorFlow's wrapper compiles it twice."""
    seed, count = tf.unstack(tf.cast(key, tf.uint64))
    return tf.raw_ops.StatelessRandomUniformV2(
        shape=shape,
        key=[seed],
        counter=[tf.constant(stream << 48, tf.uint64), count],
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.float64,
    )


def whitening(centred: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The upper Cholesky factor of the covariance, whose rows are whitened axes, and its inverse.

    One elimination gives both, and compiles in a fraction of the time of XLA's own.
    """
    size, dimensions = centred.shape
    covariance = tf.matmul(centred, centred, transpose_a=True) / size
    identity, row = tf.eye(dimensions, dtype=tf.float64), tf.range(dimensions)[:, None]

    def eliminate(i: tf.Tensor, pair: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        pivot = tf.gather(pair, i)
        pivot *= tf.math.rsqrt(tf.gather(pivot, i))
        below = pair - pivot[:dimensions, None] * pivot
        return i + 1, tf.where(row > i, below, tf.where(row < i, pair, pivot))

    pair = tf.concat([covariance + identity * (1e-12 * covariance + 1e-30), identity], axis=1)
    pair = tf.while_loop(lambda i, _: i < dimensions, eliminate, (0, pair))[1]
    return pair[:, :dimensions], tf.transpose(pair[:, dimensions:])


def propose(position: tf.Tensor, parents: tf.Tensor, to_white: tf.Tensor, key: tf.Tensor) -> Jumps:
    """Draws from Gaussian kernels on the sorted live points, whose dead can revive a mode.

    A kernel has the shape of the gaps between neighbours in the lower half. Each chain leaves out
    the kernel on its own start, so its proposal is independent of where it is.
    """
    (size, dimensions), chains = position.shape, parents.shape[0]
    count, gaps = min(size, _MOST_KERNELS), min(chains, _MOST_KERNELS)
    origin = position[-1]
    shell, centres = position[chains - gaps : chains] - origin, position[-count:] - origin
    white = shell @ to_white
    nearness = _nearness(white, white) - 1e300 * tf.eye(gaps, dtype=tf.float64)
    shape, whiten = whitening(shell - tf.gather(shell, tf.argmax(nearness, axis=1)))

    own = parents - (size - count)
    uniform = uniforms((1 + 2 * dimensions, JUMPS, chains), key, stream=1)
    picks = tf.cast(uniform[0] * (count - tf.cast(own >= 0, tf.float64)), tf.int64)
    picks += tf.cast((own >= 0) & (picks >= own), tf.int64)
    noise = tf.sqrt(-2 * tf.math.log(1 - uniform[1::2])) * tf.cos(2 * math.pi * uniform[2::2])
    points = origin + tf.gather(centres, picks) + tf.tensordot(noise, shape, [[0], [0]])

    visited = tf.concat([tf.gather(position, parents)[None], points], 0)
    log_kernels = _nearness((visited - origin) @ whiten, centres @ whiten)
    log_kernels -= 1e300 * tf.one_hot(own, count, dtype=tf.float64)
    log_ratios = -tf.reduce_sum(visited**2, axis=2) / 2 - tf.reduce_logsumexp(log_kernels, axis=2)
    return Jumps(points, log_ratios[1:], log_ratios[0])


def _nearness(points: tf.Tensor, centres: tf.Tensor) -> tf.Tensor:
    """Minus half the squared distances."""
    squares = tf.reduce_sum(points**2, axis=-1, keepdims=True) + tf.reduce_sum(centres**2, axis=1)
    return tf.tensordot(points, centres, [[-1], [1]]) - squares / 2
