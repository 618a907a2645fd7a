"""Flows that model the summaries whole, as in Lin et al. (2023)."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.flows.ensemble import Ensemble

_KNOTS = np.linspace(-4.5, 4.5, 91)


def others_as_normal(prior: Prior, kept: Array, theta: Tensor) -> Tensor:
    """`prior.to_normal` of the columns that are not `kept`, in a form that TensorFlow can trace."""
    xp, others = namespace_of(theta), np.setdiff1d(np.arange(len(prior)), kept)
    edges = prior.from_normal(np.outer(_KNOTS, np.ones(len(prior))))[:, others]
    widths = np.diff(edges, axis=0).clip(1e-15 * prior.std[others])
    passed = xp.clip((xp.take(theta, others, axis=1)[:, None] - edges[:-1]) / widths, 0.0, 1.0)
    return _KNOTS[0] + (_KNOTS[1] - _KNOTS[0]) * xp.sum(passed, 1)


@dataclass(frozen=True)
class FlowDensity:
    """With `kept`, the `flows` are conditional on only those parameters.

    The density is then flat in the rest, unless `others` gives their posterior at fixed values of
    the kept ones. Its ratio to their prior is a factor that leaves the kept ones' marginal alone.
    """

    prior: Prior
    flows: Ensemble
    scale: Array
    kept: Array | None = None
    others: Ensemble | None = None

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        inputs = self._inputs(summaries, theta)
        return self.flows.log_prob(*inputs) + self._shared_terms(summaries, theta)

    def member_log_probs(self, summaries: Array, theta: Array) -> Array:
        inputs = self._inputs(summaries, theta)
        return self.flows.member_log_probs(*inputs) + self._shared_terms(summaries, theta)

    def inputs_of_others(self, summaries: Array, theta: Tensor) -> tuple[Tensor, Tensor]:
        assert self.kept is not None
        normal = others_as_normal(self.prior, self.kept, theta)
        return normal, namespace_of(theta).concatenate(self._inputs(summaries, theta), 1)

    def _inputs(self, summaries: Array, theta: Tensor) -> tuple[Tensor, Tensor]:
        shape = theta.shape[0], len(self.scale)
        values = namespace_of(theta).broadcast_to(summaries / self.scale, shape)
        return values, flow_conditions(self.prior, self.kept, theta)

    def _shared_terms(self, summaries: Array, theta: Tensor) -> Tensor:
        jacobian = -np.log(self.scale).sum()
        if self.others is None:
            return jacobian
        normal, conditions = self.inputs_of_others(summaries, theta)
        return jacobian + self.others.log_prob(normal, conditions) - normal_log_prob(normal)


def flow_conditions(prior: Prior, kept: Array | None, theta: Tensor) -> Tensor:
    x = prior.standardise(theta)
    return x if kept is None else namespace_of(x).take(x, kept, axis=1)
