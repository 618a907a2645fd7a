"""`method = npe`: a flow for the posterior. Over the prior, it gives the likelihood.

The flow works in coordinates where the prior is taken as a standard normal, so nothing leaks.
Points from the prior can teach it by maximum likelihood. Any others teach it by the atomic loss,
which needs no proposal density.
"""

from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.networks import (
    Pairs,
    Scaling,
    Training,
    consensus,
    simpler_unless_worse,
    small_flows,
)
from sbi_sampler.estimators.densities.prior_test import follows_standard_normal
from sbi_sampler.estimators.flows.ensemble import Ensemble
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.layers import squashed
from sbi_sampler.estimators.flows.posterior import AtomicContrast, StackedPosterior
from sbi_sampler.estimators.regression.linear_fit import LinearFit, fit_linear
from sbi_sampler.estimators.residuals.independent_axes import non_gaussian_axes

_MOST_COMPACT_REACH = 2.5  # in standard deviations of the prior
_MARGIN = 1.0
_HALVINGS = 32
_ATOMIC_COST, _MOST_FOR_MADES = 3, 6


@dataclass(frozen=True)
class Coordinates:
    """The prior's normal scores, held fixed beyond `limits`, where a ratio to it could explode.

    A parameter that `is_plain` is only standardised. The flow then learns the posterior under a
    normal prior, and the true prior's sharp edges are put back afterwards, exactly.
    """

    prior: Prior
    is_plain: Array
    limits: Array

    @classmethod
    def around(cls, prior: Prior, theta: Array, is_plain: Array) -> Coordinates:
        points = cls(prior, is_plain, np.array([-np.inf, np.inf]))(theta)
        return cls(prior, is_plain, np.array([points.min(0) - _MARGIN, points.max(0) + _MARGIN]))

    def __call__(self, theta: Tensor) -> Tensor:
        xp = namespace_of(theta)
        points = xp.where(self.is_plain, self.prior.standardise(theta), self._normal(theta))
        return xp.clip(points, *self.limits)

    def _normal(self, theta: Tensor) -> Tensor:
        if namespace_of(theta) is np:
            return self.prior.to_normal(theta)
        import tensorflow as tf

        def halve(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
            middle = (low + high) / 2
            is_short = self.prior.from_normal(middle) < theta
            return tf.where(is_short, middle, low), tf.where(is_short, high, middle)

        # Bisection between the limits. Unrolled, it would take XLA ten times as long to compile.
        ends = tuple(tf.zeros_like(theta) + limit for limit in self.limits)
        return tf.while_loop(lambda *_: True, halve, ends, maximum_iterations=_HALVINGS)[0]


@dataclass(frozen=True)
class PosteriorFrame:
    """What the flows see, in terms of the linear `start`.

    Coordinates are taken from `centre`, along the `axes` of its posterior and in units of its
    widths, and have `spreads` among the simulations. Summaries whose noise `is_odd` inform on the
    parameters through curves, so two curves of each are given too.
    """

    start: LinearFit
    centre: Array
    axes: Array
    spreads: Array
    scaling: Scaling
    is_odd: Array

    @classmethod
    def of(cls, x: Array, pairs: Pairs) -> PosteriorFrame:
        start, x, near = pairs.linear_start(x), x[pairs.near], pairs.take(pairs.near)
        strengths, axes = np.linalg.eigh(start.posterior(near.draws[0])[1])
        axes *= np.sqrt(strengths)
        scaling = Scaling.of(near.summaries @ start.whitening)
        is_odd = non_gaussian_axes(start, x, near.draws)
        return cls(start, x.mean(axis=0), axes, (x @ axes).std(axis=0).clip(1), scaling, is_odd)

    def __call__(self, summaries: Array, x: Tensor) -> tuple[Tensor, Tensor]:
        xp, expected = namespace_of(x), self.start.posterior(summaries)[0]
        columns = (x - self.centre) @ self.axes, self.spreads, (expected - self.centre) @ self.axes
        noise = squashed(self.start.residuals(summaries, expected)) * self.is_odd
        curves = 3 * (np.hypot(1, noise) - 1.3) * self.is_odd, 3 * (np.tanh(noise) - 0.6 * noise)
        conditions = np.hstack([self.scaling(summaries @ self.start.whitening), *curves])
        inputs = xp.concatenate([xp.zeros_like(x) + column for column in columns], 1)
        return inputs, xp.zeros_like(x[:, :1]) + conditions


@dataclass(frozen=True)
class PosteriorDensity:
    coordinates: Coordinates
    frame: PosteriorFrame
    networks: Ensemble

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        return consensus(self.member_log_probs(summaries, theta), self.networks.shares)

    def member_log_probs(self, summaries: Array, theta: Tensor) -> Tensor:
        x = self.coordinates(theta)
        return self.networks.member_log_probs(*self.frame(summaries, x)) - normal_log_prob(x)


def fit_posterior(prior: Prior, pairs: Pairs, train: Training) -> PosteriorDensity:
    pairs = pairs.take(prior.contains(pairs.theta))
    if pairs.near.sum() < len(prior) + 4:
        raise SbiError(
            f"method = npe learns only from simulations within the prior, and {len(pairs.theta)} "
            "are too few. Choose another method, or run the simulator for this prior."
        )
    is_small = len(prior) <= _MOST_FOR_MADES
    # Maximum likelihood also learns where the points happen to crowd, which redraws cannot mend.
    is_atomic_better = is_small and pairs.draws.shape[1] > 1
    from_prior = bool(train.steps) and not is_atomic_better and _is_from_prior(prior, pairs)
    if not (from_prior or is_small):
        train = replace(train, steps=train.steps // _ATOMIC_COST)
    ends = prior.standardise(np.array([prior.lower, prior.upper]))
    is_plain = (np.abs(ends).max(axis=0) < _MOST_COMPACT_REACH) & (not from_prior)
    coordinates = Coordinates.around(prior, pairs.theta, is_plain)
    x = coordinates(pairs.theta)
    frame, x = PosteriorFrame.of(x, pairs), pairs.for_each_draw(x)
    examples = Examples(*frame(pairs.summaries, x), pairs.for_each_draw(pairs.indices))
    with_prior = replace(examples, x=np.c_[examples.x, normal_log_prob(x)])

    def trained(depth: int, hidden: int, rate: float) -> Ensemble:
        flow = StackedPosterior(
            small_flows(len(prior), examples.conditions.shape[1], depth, hidden)
        )
        if from_prior:
            return train(flow, flow, examples, rate)
        return train(flow, AtomicContrast(flow), with_prior, rate)

    # Under the atomic loss MADEs run on every pair of rows, so they are small or left out.
    if from_prior:
        flows = trained(depth=3, hidden=40, rate=3e-3)
    elif is_atomic_better:
        flows = trained(depth=2, hidden=20, rate=6e-3)
    else:
        flows = trained(depth=0, hidden=40, rate=3e-3)
        if is_small:
            flows = simpler_unless_worse(flows, trained(depth=2, hidden=20, rate=3e-3))
    return PosteriorDensity(coordinates, frame, flows)


def _is_from_prior(prior: Prior, pairs: Pairs) -> bool:
    """Rounds crowd their points along the directions that the data constrain, so look there."""
    normal = prior.to_normal(pairs.theta)
    precision = fit_linear(normal, pairs.draws).posterior(pairs.draws[0])[1]
    return follows_standard_normal(normal, np.linalg.eigh(precision)[1][:, ::-1])
