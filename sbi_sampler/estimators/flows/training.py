"""The training loop: one XLA program from the first step to early stopping."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

type LogProb = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]

BATCH = 128
_MOST_GRADIENT_NORM = 20.0
_LEAST_IMPROVEMENT = 1e-3


class Rows(NamedTuple):
    """Each member's row numbers, padded to a fixed width so that growth never recompiles."""

    indices: tf.Tensor
    counts: tf.Tensor


class Schedule(NamedTuple):
    learning_rate: tf.Tensor
    steps_per_check: tf.Tensor
    patience: tf.Tensor
    most_checks: tf.Tensor
    seed: tf.Tensor


class _Adam(NamedTuple):
    step: tf.Tensor
    weights: tf.Tensor
    momentum: tf.Tensor
    variance: tf.Tensor
    average: tf.Tensor


def train(
    log_prob: LogProb,
    weights: tf.Tensor,
    x: tf.Tensor,
    conditions: tf.Tensor,
    training: Rows,
    validation: Rows,
    schedule: Schedule,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each member's weights at its lowest validation loss, and the number of steps taken.

    What is validated and kept is a running average of Adam's weights, which generalises better.
    """
    members = weights.shape[0]

    def losses(current: tf.Tensor, rows: Rows, positions: tf.Tensor) -> tf.Tensor:
        chosen = tf.gather(rows.indices, positions, batch_dims=1)
        return -log_prob(current, tf.gather(x, chosen), tf.gather(conditions, chosen))

    def validation_loss(current: tf.Tensor) -> tf.Tensor:
        def add_chunk(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            positions, counts = start + tf.range(BATCH)[None], validation.counts[:, None]
            chunk = losses(current, validation, positions % counts)
            return start + BATCH, total + tf.reduce_sum(tf.where(positions < counts, chunk, 0.0), 1)

        end = tf.reduce_max(validation.counts)
        total = tf.while_loop(lambda start, _: start < end, add_chunk, (0, tf.zeros(members)))[1]
        return total / tf.cast(validation.counts, tf.float32)

    def step(state: _Adam, rate: tf.Tensor) -> _Adam:
        key = tf.stack([schedule.seed, state.step])
        picks = tf.random.stateless_uniform((members, BATCH), key, 0, 2**30, tf.int32, alg="philox")
        with tf.GradientTape() as tape:
            tape.watch(state.weights)
            batch = losses(state.weights, training, picks % training.counts[:, None])
            loss = tf.reduce_sum(batch) / BATCH
        return _adam(state, tape.gradient(loss, state.weights), rate)

    def check(
        count: tf.Tensor, state: _Adam, best: tf.Tensor, lowest: tf.Tensor, stale: tf.Tensor
    ) -> tuple:
        end = state.step + schedule.steps_per_check
        # A member that has stopped improving takes shorter steps before it gives up.
        rate = schedule.learning_rate * tf.where(2 * stale >= schedule.patience, 0.3, 1.0)[:, None]
        (state,) = tf.while_loop(lambda s: s.step < end, lambda s: (step(s, rate),), (state,))
        loss = validation_loss(state.average)
        better = loss < lowest
        stale = tf.where(loss < lowest - _LEAST_IMPROVEMENT, 0, stale + 1)
        best = tf.where(better[:, None], state.average, best)
        return count + 1, state, best, tf.where(better, loss, lowest), stale

    def improving(count: tf.Tensor, *rest: tf.Tensor) -> tf.Tensor:
        # Waiting for the last member would double the time for little gain.
        active = tf.reduce_sum(tf.cast(rest[-1] < schedule.patience, tf.int32))
        return (count < schedule.most_checks) & (3 * active > members)

    zeros = tf.zeros_like(weights)
    start = _Adam(tf.constant(0), weights, zeros, zeros, weights)
    lowest = validation_loss(weights)
    lowest = tf.where(tf.math.is_finite(lowest), lowest, tf.float32.max)
    _, state, best, _, _ = tf.while_loop(
        improving, check, (0, start, weights, lowest, tf.zeros(members, tf.int32))
    )
    return best, state.step


def _adam(state: _Adam, gradient: tf.Tensor, rate: tf.Tensor) -> _Adam:
    norm = tf.norm(gradient, axis=1, keepdims=True)
    clipped = gradient * (_MOST_GRADIENT_NORM / tf.maximum(norm, _MOST_GRADIENT_NORM))
    gradient = tf.where(tf.math.is_finite(norm), clipped, 0.0)
    count = tf.cast(state.step + 1, tf.float32)
    momentum = 0.9 * state.momentum + 0.1 * gradient
    variance = 0.999 * state.variance + 0.001 * gradient**2
    rate *= tf.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    weights = state.weights - rate * momentum / (tf.sqrt(variance) + 1e-8)
    share = tf.maximum(0.005, 5 / (count + 9))
    average = state.average + share * (weights - state.average)
    return _Adam(state.step + 1, weights, momentum, variance, average)
