"""`method = nre`: the likelihood from classifiers, up to a function of the summaries."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.networks import MEMBERS, Pairs, Scaling, Training, consensus
from sbi_sampler.estimators.flows.ensemble import Ensemble
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.ratio import RatioContrast, StackedRatio
from sbi_sampler.estimators.regression.linear_fit import LinearFit


@dataclass(frozen=True)
class RatioDensity:
    prior: Prior
    start: LinearFit
    scaling: Scaling
    networks: Ensemble

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        return consensus(self.member_log_probs(summaries, theta), self.networks.shares)

    def member_log_probs(self, summaries: Array, theta: Tensor) -> Tensor:
        x = self.prior.standardise(theta)
        return self.networks.member_log_probs(self.start.residuals(summaries, x), self.scaling(x))


def fit_ratio(prior: Prior, pairs: Pairs, train: Training) -> RatioDensity:
    x = prior.standardise(pairs.theta)
    start, scaling = pairs.linear_start(x), Scaling.of(x[pairs.near])
    summaries, x = pairs.summaries, pairs.for_each_draw(x)
    rows = np.c_[start.residuals(summaries, x), (summaries - start.intercept) @ start.whitening]
    examples = Examples(rows, scaling(x), pairs.for_each_draw(pairs.indices))
    ratio = StackedRatio(summaries.shape[1], len(prior), MEMBERS, max(48, 2 * summaries.shape[1]))
    return RatioDensity(prior, start, scaling, train(ratio, RatioContrast(ratio), examples, 4e-3))
