"""The nested sampling loop: each generation replaces the lower half of the live points.

With a traceable likelihood `run` is one XLA program. Otherwise the same function runs in Python,
and calls the likelihood between its three compiled steps.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.target import Target
from sbi_sampler.sampling.nested import slices

GENERATIONS_PER_CALL = 64
_LIVE_SHARE_AT_END = 0.05

_compiled = functools.partial(tf.function, jit_compile=True, autograph=False)


class Live(NamedTuple):
    """Points at or below `threshold` are dead, and wait for their rows to be taken.

    Only ties leave any such, so a plateau thins the live points as it should. A point's `family`
    is the draw from the prior that it descends from.
    """

    position: tf.Tensor
    log_likelihood: tf.Tensor
    family: tf.Tensor
    threshold: tf.Tensor
    log_volume: tf.Tensor
    log_z: tf.Tensor
    key: tf.Tensor
    running: tf.Tensor


class Births(NamedTuple):
    """`rows` holds, by generation, each new point's position, log-likelihood, birth and family."""

    rows: tf.Tensor
    generations: tf.Tensor
    ticks: tf.Tensor


def first_live(position: Array, log_likelihood: Array, seed: int) -> Live:
    family = np.arange(len(position), dtype=float)
    numbers = position, log_likelihood, family, -np.inf, 0.0, -np.inf
    tensors = [tf.constant(number, tf.float64) for number in numbers]
    return Live._make([*tensors, tf.constant([seed, 0], tf.int64), tf.constant(True)])


@functools.lru_cache(maxsize=4)
def whole_program(target: Target) -> tf.function:
    def evaluate(chains: slices.Chains, _: slices.Contour) -> tf.Tensor:
        theta = target.prior.from_normal(chains.proposal)
        try:
            values = tf.cast(target.log_likelihood(theta), tf.float64)
            return tf.ensure_shape(values, chains.log_likelihood.shape)
        except Exception as error:
            raise SbiError(
                f"The target is marked traceable, but its log-likelihood fails on a tensor: {error}"
            ) from error

    return _compiled(functools.partial(_run, evaluate, _STEPS))


def stepwise_program(log_likelihood: Callable[[Array], Array]) -> Callable:
    """`log_likelihood` takes normal coordinates, and is spared the chains that have finished."""

    def evaluate(chains: slices.Chains, within: slices.Contour) -> tf.Tensor:
        rows = chains.slices.numpy() < within.slices.numpy()
        values = np.zeros(len(rows))
        values[rows] = log_likelihood(chains.proposal.numpy()[rows])
        return tf.constant(values)

    return functools.partial(_run, evaluate, _COMPILED_STEPS)


def _run(
    evaluate: Callable, steps: Sequence[Callable], live: Live, slice_count: tf.Tensor
) -> tuple[Live, Births]:
    """Up to `GENERATIONS_PER_CALL` generations. Call it again while the result is `running`."""
    cull, advance, replace = steps

    def generation(live: Live, births: Births) -> tuple[Live, Births]:
        live, chains, within = cull(live, slice_count)
        (chains,) = tf.while_loop(
            lambda c: c.running, lambda c: (advance(c, evaluate(c, within), within),), (chains,)
        )
        return replace(live, chains, births)

    def unfinished(live: Live, births: Births) -> tf.Tensor:
        return live.running & (births.generations < GENERATIONS_PER_CALL)

    size, dimensions = live.position.shape
    rows = tf.zeros((GENERATIONS_PER_CALL, size // 2, dimensions + 3), tf.float64)
    births = Births(rows, tf.constant(0), tf.constant(0, tf.int64))
    return tf.while_loop(unfinished, generation, (live, births))


def _cull(live: Live, slice_count: tf.Tensor) -> tuple[Live, slices.Chains, slices.Contour]:
    """Sort the points, raise the threshold to their median, and start a chain at each survivor."""
    size = live.position.shape[0]
    half = size // 2
    order = tf.argsort(live.log_likelihood)
    position, values, family = (tf.gather(column, order) for column in live[:3])
    threshold = values[half - 1]
    was_alive, survives = values > live.threshold, values > threshold
    alive, survivors = (tf.reduce_sum(tf.cast(m, tf.float64)) for m in (was_alive, survives))

    # A rough evidence, in units of the best point's share, tells when to stop.
    relative = tf.exp(values - values[-1])
    log_unit = values[-1] + live.log_volume - tf.math.log(alive)
    banked = tf.exp(live.log_z - log_unit)
    banked += tf.reduce_sum(relative * tf.cast(was_alive & ~survives, tf.float64))
    log_volume = live.log_volume + tf.math.log(survivors / alive)
    log_z, running = log_unit + tf.math.log(banked), survivors > _LIVE_SHARE_AT_END * banked

    # The key turns the order, so that no rank is favoured when survivors are shared out unevenly.
    turn = tf.range(half, dtype=tf.int64) + live.key[0]
    parents = size - 1 - turn % tf.maximum(tf.cast(survivors, tf.int64), 1)
    slice_count = tf.where(survivors > 0, slice_count, 0)
    chains, within = slices.start(position, values, parents, slice_count, live.key)
    family = tf.concat([tf.gather(family, parents), family[half:]], 0)
    live = Live(position, values, family, threshold, log_volume, log_z, live.key, running)
    return live, chains, within


def _replace(live: Live, chains: slices.Chains, births: Births) -> tuple[Live, Births]:
    half = chains.position.shape[0]
    labels = tf.stack(
        [chains.log_likelihood, tf.fill([half], live.threshold), live.family[:half]], 1
    )
    born = tf.concat([chains.position, labels], 1)
    rows = tf.tensor_scatter_nd_update(births.rows, [[births.generations]], [born])
    return copy.replace(
        live,
        position=tf.concat([chains.position, live.position[half:]], 0),
        log_likelihood=tf.concat([chains.log_likelihood, live.log_likelihood[half:]], 0),
        key=chains.key,
    ), Births(rows, births.generations + 1, births.ticks + (chains.key - live.key)[1])


_STEPS = _cull, slices.advance, _replace
_COMPILED_STEPS = [_compiled(step) for step in _STEPS]
