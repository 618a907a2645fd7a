"""Slice-sampling chains inside a likelihood contour, where the prior is a standard normal.

Each call of `advance` uses one likelihood value a chain. A chain that accepts starts its next
slice at once, while the others shrink theirs, so no chain waits for another between slices.
"""

from typing import NamedTuple

import tensorflow as tf

from sbi_sampler.sampling.nested import slice_jumps

# The first bracket, in standard deviations along an axis and in differences between two points.
# Shrinking a long bracket is cheaper than stepping out of a short one.
_AXIS_WINDOW, _DIFFERENCE_WINDOW = 10.0, 3.0
_NARROWEST_BRACKET = 1e-12


class Contour(NamedTuple):
    """A slice runs along the difference of two rows of `ends`: the axes, zero, then points."""

    threshold: tf.Tensor
    ends: tf.Tensor
    jumps: slice_jumps.Jumps
    slices: tf.Tensor


class Chains(NamedTuple):
    """While `slices` is negative the chains try their jumps, one a call.

    After that `proposal` is `position + offset * direction`, with `lower < offset < upper`.
    """

    position: tf.Tensor
    log_likelihood: tf.Tensor
    log_ratio: tf.Tensor
    proposal: tf.Tensor
    direction: tf.Tensor
    lower: tf.Tensor
    offset: tf.Tensor
    upper: tf.Tensor
    slices: tf.Tensor
    key: tf.Tensor
    running: tf.Tensor


def start(
    position: tf.Tensor,
    log_likelihood: tf.Tensor,
    parents: tf.Tensor,
    slices: tf.Tensor,
    key: tf.Tensor,
) -> tuple[Chains, Contour]:
    """A chain at each of `parents`, above the lower half of the sorted live points.

    Directions come from that half, where no chain starts, so they keep the balance.
    """
    count = parents.shape[0]
    shell = position[:count] - tf.reduce_mean(position[:count], axis=0)
    axes, to_white = slice_jumps.whitening(shell)
    ends = tf.concat([_AXIS_WINDOW * axes, 0 * axes[:1], _DIFFERENCE_WINDOW * shell], axis=0)
    jumps, zero = slice_jumps.propose(position, parents, to_white, key), tf.zeros(count, tf.float64)
    chains = Chains(
        position=tf.gather(position, parents),
        log_likelihood=tf.gather(log_likelihood, parents),
        log_ratio=jumps.start_log_ratio,
        proposal=jumps.points[0],
        direction=tf.zeros_like(jumps.points[0]),
        lower=zero,
        offset=zero,
        upper=zero,
        slices=tf.fill([count], -slice_jumps.JUMPS),
        key=key,
        running=tf.constant(True),
    )
    return chains, Contour(log_likelihood[count - 1], ends, jumps, slices)


def advance(chains: Chains, values: tf.Tensor, within: Contour) -> Chains:
    """Accept or shrink, given the proposals' log-likelihoods, and propose again."""
    uniform = tf.unstack(
        tf.random.stateless_uniform(
            (6, values.shape[0]), chains.key, dtype=tf.float64, alg="philox"
        )
    )
    is_active = chains.slices < within.slices
    is_empty = ~(chains.upper - chains.lower > _NARROWEST_BRACKET)
    jump = tf.minimum(chains.slices[0], -1) + slice_jumps.JUMPS
    log_ratio = tf.gather(within.jumps.log_ratios, jump)
    may_jump = uniform[5] < tf.exp(log_ratio - chains.log_ratio)
    accept = tf.where(chains.slices < 0, may_jump, is_active & ~is_empty)
    accept &= (values > within.threshold) & tf.math.is_finite(values)
    position = tf.where(accept[:, None], chains.proposal, chains.position)
    is_new = is_active & (accept | is_empty | (chains.slices < 0))
    slices = chains.slices + tf.cast(is_new, tf.int32)

    fresh = _direction(within.ends, slices, position.shape[1], *uniform[:2])
    direction = tf.where(is_new[:, None], fresh, chains.direction)
    lower, upper = _bracket(position, direction, *uniform[2:4])
    lower = tf.where(is_new, lower, tf.where(chains.offset < 0, chains.offset, chains.lower))
    upper = tf.where(is_new, upper, tf.where(chains.offset < 0, chains.upper, chains.offset))
    offset = lower + uniform[4] * (upper - lower)
    landing = tf.gather(within.jumps.points, tf.minimum(jump + 1, slice_jumps.JUMPS - 1))
    return Chains(
        position,
        tf.where(accept, values, chains.log_likelihood),
        tf.where(accept, log_ratio, chains.log_ratio),
        tf.where(slices[:, None] < 0, landing, position + offset[:, None] * direction),
        direction,
        lower,
        offset,
        upper,
        slices,
        chains.key + tf.constant([0, 1], tf.int64),
        tf.reduce_any(slices < within.slices),
    )


def _direction(
    ends: tf.Tensor, slices: tf.Tensor, dimensions: int, first: tf.Tensor, second: tf.Tensor
) -> tf.Tensor:
    """A sweep of whitened axes forgets an ellipsoid at once; differences follow other shapes."""
    points = ends.shape[0] - dimensions - 1
    head = tf.cast(first * points, tf.int32)
    tail = (head + 1 + tf.cast(second * (points - 1), tf.int32)) % points
    on_axis = slices % 3 != 1
    axis = (slices - (slices + 1) // 3 + tf.range(slices.shape[0])) % dimensions
    head = tf.where(on_axis, axis, dimensions + 1 + head)
    tail = tf.where(on_axis, dimensions, dimensions + 1 + tail)
    return tf.gather(ends, head) - tf.gather(ends, tail)


def _bracket(
    position: tf.Tensor, direction: tf.Tensor, height: tf.Tensor, placement: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A unit window about the position, cut to a slice of the prior, which costs no evaluation."""
    square = tf.reduce_sum(direction * direction, axis=1) + 1e-300
    centre = -tf.reduce_sum(position * direction, axis=1) / square
    reach = tf.sqrt(centre * centre - 2 * tf.math.log(1 - height) / square)
    return tf.maximum(placement - 1, centre - reach), tf.minimum(placement, centre + reach)
