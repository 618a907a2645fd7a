"""An autoregressive likelihood ratio: one classifier for each summary.

Classifier j is shown summary j of a simulation, and picks that simulation's parameters and earlier
summaries from a group of others. Its best logit is ln p(s_j | s_<j, theta) plus a function of s_j,
wherever the parameters were drawn from, so the logits add up to the log-likelihood. One classifier
of all the summaries would soon be always right, and would then learn nothing more.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, log_sum_exp, namespace_of
from sbi_sampler.estimators.flows.groups import in_groups, ungrouped
from sbi_sampler.estimators.flows.layers import layer_shapes, layers, trend, trend_shapes
from sbi_sampler.estimators.flows.maf import bounded, made_masks
from sbi_sampler.estimators.flows.weights import Shapes, identity_weights, unpack

# A logit is the logarithm of a sum of bumps. They start apart, as nearly a unit Gaussian.
_CENTRES = np.array([[-0.4], [0.0], [0.4]], np.float32)
_LOG_WIDTH = float(np.log(1 - _CENTRES.var()) / 2)
_SHAPE_PACE, _CONTEXT_PACE = 4.0, 0.25
_OUTLIERS = 1e-4


@dataclass(frozen=True)
class StackedRatio:
    """Takes residuals from a linear model, whose Gaussian it starts as."""

    dimensions: int
    conditions: int
    members: int
    hidden: int

    @functools.cached_property
    def _masks(self) -> list[Array]:
        first, second, last = made_masks(
            np.arange(self.dimensions) + 1, self.conditions, self.hidden
        )
        last = np.tile(last[:, : self.dimensions], 3 * len(_CENTRES))
        return [mask.astype(np.float32) for mask in (first, second, last)]

    @functools.cached_property
    def _shapes(self) -> Shapes:
        size, outputs = self.dimensions, 3 * len(_CENTRES) * self.dimensions
        return {
            **trend_shapes(size, self.conditions, self.hidden),
            **layer_shapes("context", size + self.conditions, self.hidden, outputs),
            "shape": (1, outputs),
        }

    def initial_weights(self, rng: np.random.Generator) -> Array:
        return identity_weights(self._shapes, self.members, rng)

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        distances, _, log_heights = self.bumps(flat, x, conditions)
        return namespace_of(x).sum(log_sum_exp(log_heights - distances * distances / 2, 2), -1)

    def bumps(self, flat: Tensor, x: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """How many widths `x` is from each, its inverse width, and its log-height."""
        xp, weights = namespace_of(x), unpack(flat, self._shapes)
        shift, log_scale = trend(weights, conditions)
        x = (x - shift) * xp.exp(-log_scale)
        context = xp.concatenate([xp.clip(x, -6.0, 6.0), conditions], -1)
        values = _CONTEXT_PACE * layers(weights, "context", context, self._masks)
        values += _SHAPE_PACE * weights["shape"]
        values = xp.reshape(values, (*x.shape[:2], -1, self.dimensions))
        centres, log_widths, odds = xp.split(values, 3, 2)
        log_widths = bounded(log_widths) + _LOG_WIDTH
        distances = (x[:, :, None] - centres - _CENTRES) * xp.exp(-log_widths)
        log_widths += log_scale[:, :, None]
        return distances, xp.exp(-log_widths), odds - log_sum_exp(odds, 2)[:, :, None] - log_widths


@dataclass(frozen=True)
class RatioContrast:
    """The classifiers' log-probability of being right. `x` holds residuals, then summaries."""

    ratio: StackedRatio

    def log_prob(self, flat: Tensor, x: Tensor, conditions: Tensor) -> Tensor:
        xp = namespace_of(x)
        residuals, summaries = xp.split(x, 2, -1)
        bumps = map(in_groups, self.ratio.bumps(flat, residuals, conditions))
        distances, rates, log_heights = bumps
        summaries = in_groups(summaries)

        def odds(distances: Tensor, log_heights: Tensor, residuals: Tensor) -> Tensor:
            # A faint, wide floor keeps simulations far from the posterior from ruling a batch.
            floor = _OUTLIERS / (1 + residuals * residuals)
            return xp.sum(xp.exp(log_heights - distances * distances / 2), -2) + floor

        gaps = summaries[:, :, :, None] - summaries[:, :, None]
        residuals = in_groups(residuals)
        pairs = distances[:, :, None] + gaps[..., None, :] * rates[:, :, None]
        everyone = xp.sum(odds(pairs, log_heights[:, :, None], residuals[:, :, None] + gaps), 3)
        right = xp.log(odds(distances, log_heights, residuals) / everyone)
        return ungrouped(xp.sum(right, -1), x.shape[1])
