"""A joint density of parameters and summaries, whose marginal is known exactly.

A flow takes the summaries towards a standard normal and leaves the parameters as they are. Both
then follow one mixture of Gaussians. Dividing by its marginal removes whatever the parameters were
drawn from, with no second estimate whose errors would not cancel.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, log_sum_exp, namespace_of
from sbi_sampler.estimators.flows.distributions import diagonal_log_prob, mixture_log_prob
from sbi_sampler.estimators.flows.groups import softened
from sbi_sampler.estimators.flows.layers import trend, trend_shapes
from sbi_sampler.estimators.flows.maf import StackedMaf, bounded
from sbi_sampler.estimators.flows.weights import Shapes, identity_weights, total_size, unpack

_COMPONENTS = 3
# Under Adam, these are the parts' learning rates. Those with few weights can afford to be quick.
_MADE_PACE, _MARGINAL_PACE, _LINK_PACE = 0.25, 3.0, 0.1


@dataclass(frozen=True)
class StackedJoint:
    """Takes residuals from a linear model, whose Gaussian it starts as."""

    flow: StackedMaf

    @functools.cached_property
    def _shapes(self) -> Shapes:
        size, count = self.flow.dimensions, self.flow.conditions
        return {
            **trend_shapes(size, count, self.flow.hidden),
            "centres": (1, _COMPONENTS * count),
            "factors": (count, _COMPONENTS * count),
            "odds": (1, _COMPONENTS),
            "links": (count, _COMPONENTS * size),
            "offsets": (1, _COMPONENTS * size),
            "log_widths": (1, _COMPONENTS * size),
        }

    def initial_weights(self, rng: np.random.Generator) -> Array:
        own = identity_weights(self._shapes, self.flow.members, rng)
        centres = unpack(own, self._shapes)["centres"]
        centres += 0.1 * rng.standard_normal(centres.shape)  # or the components would never part
        return np.hstack([own, self.flow.initial_weights(rng) / self.flow.paces(_MADE_PACE)])

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        """The joint density over its marginal."""
        return self.factors(flat, x, conditions)[1]

    def factors(self, flat: Tensor, x: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """The log-density of `conditions`, and that of `x` given them."""
        xp, own, count = namespace_of(x), total_size(self._shapes), self.flow.conditions
        weights = unpack(flat[:, :own], self._shapes)
        paces = self.flow.paces(_MADE_PACE)
        shift, log_scale = trend(weights, conditions)
        x = (x - shift) * xp.exp(-log_scale)
        x, log_jacobian = self.flow.normalise(flat[:, own:] * paces, x, conditions)

        def each(values: Tensor) -> Tensor:
            return xp.reshape(values, (*values.shape[:2], _COMPONENTS, -1))

        identity = np.tile(np.eye(count, dtype=np.float32), _COMPONENTS)
        below = np.tile(np.tri(count, k=-1, dtype=np.float32), _COMPONENTS)
        factors, odds = _MARGINAL_PACE * weights["factors"], _MARGINAL_PACE * weights["odds"]
        centred = conditions @ (factors * below + identity) - _MARGINAL_PACE * weights["centres"]
        log_widths = bounded(xp.sum(factors * identity, 1, keepdims=True))
        logits = diagonal_log_prob(each(centred), each(log_widths)) + odds
        means = conditions @ (_LINK_PACE * weights["links"]) + weights["offsets"]
        conditional = mixture_log_prob(x, logits, each(means), each(bounded(weights["log_widths"])))
        marginal = log_sum_exp(logits, -1) - log_sum_exp(odds, -1)
        return marginal, conditional + log_jacobian - xp.sum(log_scale, -1)


@dataclass(frozen=True)
class JointFit:
    """The joint log-density, to train on."""

    joint: StackedJoint

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        marginal, conditional = self.joint.factors(flat, x, conditions)
        edge = 3.0 * (x.shape[-1] + conditions.shape[-1]) + 15
        return softened(marginal + conditional, edge)
