"""The likelihood of noisy summaries, as a learned mean plus learned scatter about it."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.covariance import shrunk_to_identity, symmetric_power
from sbi_sampler.estimators.gaussian_process import GaussianProcess, fit_gaussian_process
from sbi_sampler.estimators.kernel import Kernel
from sbi_sampler.estimators.scatter import Scatter, ScatterLearner


@dataclass(frozen=True)
class NoisySummaries:
    """`draws` is (simulations, draws of each, summaries), less any mean that is already known."""

    theta: Array
    draws: Array
    indices: Array
    remoteness: Array


@dataclass(frozen=True)
class _Mean:
    """A process fitted in coordinates where its noise is about white."""

    process: GaussianProcess
    colouring: Array
    held_out: Array

    def __call__(self, x: Array) -> Array:
        return self.process(x) @ self.colouring


@dataclass(frozen=True)
class ResidualLikelihood:
    prior: Prior
    mean: BatchFunction
    whitening: Array
    conditions: BatchFunction
    scatter: Scatter

    def log_prob(self, summaries: Array, theta: Array) -> Array:
        x = self.prior.standardise(theta)
        white = (summaries - self.mean(x)) @ self.whitening
        return self.scatter.log_prob(white, self.conditions(x)) + self.log_jacobian

    @property
    def log_jacobian(self) -> float:
        return float(np.linalg.slogdet(self.whitening)[1])

    @property
    def validation_loss(self) -> float:
        return -float(np.nanmean(self.scatter.held_out)) - self.log_jacobian


class ResidualLearner:
    """Keeps the compiled flows and the last kernel from one round to the next."""

    def __init__(self, prior: Prior, device: str) -> None:
        self._prior, self._device = prior, device
        self._kernel: Kernel | None = None
        self._scatter_learners: dict[int, ScatterLearner] = {}

    def fit(
        self,
        data: NoisySummaries,
        rng: np.random.Generator,
        *,
        expect_white: bool,
        expect_zero: bool,
    ) -> ResidualLikelihood:
        """`expect_white` and `expect_zero` say that unit noise, and zero mean, are good guesses."""
        x, averages = self._prior.standardise(data.theta), data.draws.mean(axis=1)
        size = averages.shape[1]
        noise = np.eye(size) if expect_white else _rough_covariance(x, averages)
        mean = self._fit_mean(x, averages, noise, data.remoteness, expect_zero)
        if not expect_white:
            noise = _covariance(averages - mean.held_out, self._near(data))
            mean = self._fit_mean(x, averages, noise, data.remoteness, expect_zero)

        near = self._near(data)
        residuals = (data.draws - mean.held_out[:, None])[near].reshape(-1, size)
        covariance = shrunk_to_identity(residuals) if expect_white else _covariance(residuals)
        whitening = symmetric_power(covariance, -0.5)
        centre, width = x[near].mean(axis=0), x[near].std(axis=0).clip(1e-12)

        def conditions(x: Array) -> Array:
            # Held fixed beyond the simulations, where a flow would extrapolate wildly.
            return ((x - centre) / width).clip(-6, 6)

        learner = self._scatter_learner(size, rng)
        from sbi_sampler.estimators.flows.ensemble import Examples

        def examples(mean: _Mean) -> Examples:
            white = (data.draws[near] - mean.held_out[near, None]) @ whitening
            rows = np.repeat(np.flatnonzero(near), data.draws.shape[1])
            return Examples(white.reshape(-1, size), conditions(x[rows]), data.indices[rows])

        fronts = learner.fit_fronts(examples(mean), rng)
        if fronts.flows and data.draws.shape[1] == 1:
            # One step of Fisher scoring: under skewed or heavy tails, least squares wastes points.
            white = (averages - mean.held_out) @ whitening
            scores = -fronts.flows.score(white, conditions(x)) @ whitening
            noise = np.linalg.inv(_covariance(scores, near))
            steered = np.where(near[:, None], mean.held_out + scores @ noise, averages)
            mean = self._fit_mean(x, steered, noise, data.remoteness, expect_zero)
            fronts = learner.fit_fronts(examples(mean), rng, fronts)
        scatter = learner.fit_mades(examples(mean), fronts, rng)
        return ResidualLikelihood(self._prior, mean, whitening, conditions, scatter)

    def _fit_mean(
        self, x: Array, y: Array, noise: Array, remoteness: Array, expect_zero: bool
    ) -> _Mean:
        whitening, colouring = symmetric_power(noise, -0.5), symmetric_power(noise, 0.5)
        process = fit_gaussian_process(
            x, y @ whitening, remoteness, noisy=True, start=self._kernel, expect_zero=expect_zero
        )
        self._kernel = process.kernel
        return _Mean(process, colouring, y - process.held_out_residuals @ colouring)

    def _near(self, data: NoisySummaries) -> Array:
        """Rows whose residuals are noise, and not the mean model's error far from the posterior."""
        assert self._kernel is not None
        weights = self._kernel.weights(data.remoteness)
        return weights >= min(0.5, np.median(weights))

    def _scatter_learner(self, size: int, rng: np.random.Generator) -> ScatterLearner:
        if size not in self._scatter_learners:
            shape = size, len(self._prior)
            self._scatter_learners[size] = ScatterLearner(*shape, self._device, rng)
        return self._scatter_learners[size]


def _covariance(rows: Array, chosen: Array | slice = slice(None)) -> Array:
    return rows[chosen].T @ rows[chosen] / len(rows[chosen])


def _rough_covariance(x: Array, y: Array) -> Array:
    basis = np.column_stack([np.ones(len(x)), x])
    return _covariance(y - basis @ np.linalg.lstsq(basis, y)[0])
