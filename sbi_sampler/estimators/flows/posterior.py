"""A flow for parameters given summaries, and the two losses that train it.

It first straightens the parameters, with no regard to the summaries: a curved degeneracy is much
the same for every observation, so all simulations teach it. A conditional MAF then models their
departure from the value that the linear model expects.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, log_sum_exp, namespace_of
from sbi_sampler.estimators.flows.groups import GROUP, in_groups, softened, ungrouped
from sbi_sampler.estimators.flows.layers import layer_shapes, layers, squashed, trend, trend_shapes
from sbi_sampler.estimators.flows.maf import StackedMaf, bounded, made_masks
from sbi_sampler.estimators.flows.weights import Shapes, identity_weights, total_size, unpack

_BEND_PACES = (1.0, 0.3)
_MADE_PACE, _TREND_PACE = 0.5, 0.2
_EDGE = 10.0


@dataclass(frozen=True)
class StackedPosterior:
    """`x` holds the parameters, their spread among the simulations, and their expected value.

    The parameters come in order of increasing constraint, in units of the linear posterior's width.
    """

    flow: StackedMaf

    @functools.cached_property
    def _masks(self) -> list[list[Array]]:
        """The better constrained half bends with the other, and then the other way round."""
        size, hidden = self.flow.dimensions, self.flow.hidden
        order = np.arange(size) + 1
        each = (made_masks(order[::way], 0, hidden, size // 2) for way in (1, -1))
        return [[mask.astype(np.float32) for mask in masks] for masks in each]

    @functools.cached_property
    def _shapes(self) -> Shapes:
        size, hidden = self.flow.dimensions, self.flow.hidden
        return {
            **layer_shapes("bend0", size, hidden, 2 * size),
            **layer_shapes("bend1", size, hidden, 2 * size),
            **trend_shapes(size, self.flow.conditions, hidden),
        }

    def initial_weights(self, rng: np.random.Generator) -> Array:
        own = identity_weights(self._shapes, self.flow.members, rng)
        return np.hstack([own, self.flow.initial_weights(rng) / self.flow.paces(_MADE_PACE)])

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        xp = namespace_of(x)
        points, log_jacobian, expected, log_width = self.parts(flat, x, conditions)
        departures = (points - expected) * xp.exp(-log_width)
        log_jacobian -= xp.sum(log_width, -1)
        return self.departure_log_prob(flat, departures, conditions) + log_jacobian

    def parts(self, flat: Tensor, x: Tensor, conditions: Tensor) -> tuple[Tensor, ...]:
        """The straightened parameters, their log-Jacobian, expected value and log-width."""
        xp, weights = namespace_of(x), unpack(flat[:, : total_size(self._shapes)], self._shapes)
        points, spreads, expected = xp.split(x, 3, -1)
        log_slopes = xp.zeros_like(points)
        for layer, masks in enumerate(self._masks):
            values = layers(weights, f"bend{layer}", squashed(points / spreads), masks)
            shift, log_scale = xp.split(values * _BEND_PACES[layer], 2, -1)
            log_scale = bounded(log_scale / (2 * spreads))
            points, log_slopes = (points - shift) * xp.exp(-log_scale), log_slopes - log_scale
        shift, log_width = trend(weights, conditions)
        expected = expected + _TREND_PACE * shift
        return points, xp.sum(log_slopes, -1), expected, _TREND_PACE * log_width

    def departure_log_prob(self, flat: Tensor, departures: Tensor, conditions: Tensor) -> Tensor:
        weights = flat[:, total_size(self._shapes) :] * self.flow.paces(_MADE_PACE)
        return self.flow.log_prob(weights, departures, conditions)


@dataclass(frozen=True)
class AtomicContrast:
    """The atomic loss (Greenberg et al. 2019), which holds for points from any proposal.

    It is the log-probability that the posterior, over the prior, picks each row's own parameters
    from those of its group. The last column of `x` is the log-prior.
    """

    posterior: StackedPosterior

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        xp = namespace_of(x)
        parts = self.posterior.parts(flat, x[..., :-1], conditions)
        points, log_jacobian, expected, log_width = map(in_groups, parts)
        pairs = (points[:, :, None] - expected[:, :, :, None]) * xp.exp(-log_width)[:, :, :, None]
        shape = (*pairs.shape[:-1], conditions.shape[-1])
        conditions = xp.broadcast_to(in_groups(conditions)[:, :, :, None], shape)
        rows = (xp.reshape(a, (x.shape[0], -1, a.shape[-1])) for a in (pairs, conditions))
        logits = xp.reshape(self.posterior.departure_log_prob(flat, *rows), pairs.shape[:-1])
        logits += (log_jacobian - in_groups(x[..., -1]))[:, :, None]
        own = xp.sum(logits * np.eye(GROUP, dtype=np.float32), -1)
        return softened(ungrouped(own - log_sum_exp(logits, -1), x.shape[1]), _EDGE)
