"""`method = nje`: the joint density of parameters and summaries, over its own marginal."""

from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.networks import Pairs, Scaling, Training, small_flows
from sbi_sampler.estimators.flows.ensemble import Ensemble
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.joint import JointFit, StackedJoint
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess, fit_gaussian_process
from sbi_sampler.estimators.regression.linear_fit import LinearFit

_FAR = 50.0  # in ln L, for the points that are not near the posterior


@dataclass(frozen=True)
class JointDensity:
    """The networks see what is left after a smooth `bend` and the linear `start`."""

    prior: Prior
    start: LinearFit
    scaling: Scaling
    networks: Ensemble
    bend: GaussianProcess | None = None

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        return self.networks.log_prob(*self._inputs(summaries, theta)) + self.start.log_jacobian

    def member_log_probs(self, summaries: Array, theta: Array) -> Array:
        inputs = self._inputs(summaries, theta)
        return self.networks.member_log_probs(*inputs) + self.start.log_jacobian

    def _inputs(self, summaries: Array, theta: Tensor) -> tuple[Tensor, Tensor]:
        x = self.prior.standardise(theta)
        residuals = self.start.residuals(summaries, x)
        if self.bend:
            residuals -= self.bend(x) @ self.start.whitening
        return residuals, self.scaling(x)


def fit_joint(prior: Prior, pairs: Pairs, train: Training) -> JointDensity:
    x = prior.standardise(pairs.theta)
    # A network would learn the smooth mean with far more noise than a Gaussian process does.
    whitening = pairs.linear_start(x).whitening
    means = pairs.draws.mean(axis=1) @ whitening
    bend = fit_gaussian_process(x, means, _FAR * ~pairs.near, noisy=True)
    bend = bend.times(np.linalg.inv(whitening))
    pairs = replace(pairs, draws=pairs.draws - bend(x)[:, None])
    start, scaling = pairs.linear_start(x), Scaling.of(x[pairs.near])
    x = pairs.for_each_draw(x)
    residuals = start.residuals(pairs.summaries, x)
    examples = Examples(residuals, scaling(x), pairs.for_each_draw(pairs.indices))
    joint = StackedJoint(small_flows(residuals.shape[1], len(prior), depth=2, hidden=48))
    networks = train(joint, JointFit(joint), examples, 4e-3, judge=joint)
    return JointDensity(prior, start, scaling, networks, bend)
