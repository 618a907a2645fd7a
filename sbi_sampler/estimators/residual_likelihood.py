"""The likelihood of noisy summaries, as a learned mean plus learned scatter about it."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.covariance import (
    ledoit_wolf,
    linear_residuals,
    second_moment,
    symmetric_power,
)
from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.gaussian_process import GaussianProcess, fit_gaussian_process
from sbi_sampler.estimators.gaussianity import departs_from_gaussian
from sbi_sampler.estimators.kernel import Kernel
from sbi_sampler.estimators.scatter import Scatter, fit_fronts, fit_mades


@dataclass(frozen=True)
class NoisySummaries:
    """`draws` is (simulations, draws of each, summaries), less any mean that is already known.

    `expect_white` and `expect_zero` say that unit noise, and zero mean, are good guesses.
    """

    theta: Array
    draws: Array
    indices: Array
    remoteness: Array
    expect_white: bool
    expect_zero: bool


@dataclass(frozen=True)
class _Mean:
    """A process fitted in coordinates where its noise is about white.

    `at_points` leaves only noise in each point's residual; `held_out` also leaves the model's
    error. `near` marks the points that are not so far out that the fit has let go of them.
    """

    process: GaussianProcess
    colouring: Array
    at_points: Array
    held_out: Array
    near: Array

    def __call__(self, x: Array) -> Array:
        return self.process(x) @ self.colouring


@dataclass(frozen=True)
class ResidualLikelihood:
    """`model_variance` is the mean's error, summed over summaries, in units of the noise."""

    prior: Prior
    mean: BatchFunction
    whitening: Array
    conditions: BatchFunction
    scatter: Scatter
    model_variance: float

    def log_prob(self, summaries: Array, theta: Array) -> Array:
        x = self.prior.standardise(theta)
        white = (summaries - self.mean(x)) @ self.whitening
        return self.scatter.log_prob(white, self.conditions(x)) + self.log_jacobian

    @property
    def log_jacobian(self) -> float:
        return float(np.linalg.slogdet(self.whitening)[1])

    @property
    def validation_loss(self) -> float:
        return (
            self.model_variance / 2 - float(np.nanmean(self.scatter.held_out)) - self.log_jacobian
        )


class ResidualLearner:
    """Starts each round from the last one's kernel."""

    def __init__(self, prior: Prior, device: str) -> None:
        self._prior, self._device = prior, device
        self._kernel: Kernel | None = None

    def fit(
        self, data: NoisySummaries, rng: np.random.Generator, *, allow_flows: bool
    ) -> ResidualLikelihood:
        x, averages = self._prior.standardise(data.theta), data.draws.mean(axis=1)
        count, size = data.draws.shape[1:]
        if data.expect_white:
            mean = self._fit_mean(data, averages, np.eye(size))
        else:
            mean = self._fit_mean(data, averages, second_moment(linear_residuals(x, averages)))
            noise = second_moment((averages - mean.at_points)[mean.near])
            mean = self._fit_mean(data, averages, noise)

        near = mean.near
        residuals = (data.draws - mean.at_points[:, None])[near].reshape(-1, size)
        covariance = ledoit_wolf(residuals)[0] if data.expect_white else second_moment(residuals)
        whitening = symmetric_power(covariance, -0.5)
        centre, width = x[near].mean(axis=0), x[near].std(axis=0).clip(1e-12)

        def conditions(x: Array) -> Array:
            # Held fixed beyond the simulations, where a flow would extrapolate wildly.
            return ((x - centre) / width).clip(-6, 6)

        def examples(chosen: Array) -> Examples:
            white = (data.draws[chosen] - mean.at_points[chosen, None]) @ whitening
            rows = np.repeat(np.flatnonzero(chosen), count)
            return Examples(white.reshape(-1, size), conditions(x[rows]), data.indices[rows])

        scatter = Scatter.gaussian(examples(near))
        core = near & (data.remoteness <= np.quantile(data.remoteness[near], 0.8))
        if allow_flows and departs_from_gaussian(examples(core)):
            scatter = fit_fronts(examples(near), self._device, rng)
            if scatter.flows and count == 1:
                # One step of Fisher scoring: least squares wastes non-Gaussian points.
                white = (averages - mean.at_points) @ whitening
                scores = -scatter.flows.score(white, conditions(x)) @ whitening
                noise = np.linalg.inv(second_moment(scores[near]))
                steered = np.where(near[:, None], mean.at_points + scores @ noise, averages)
                mean = self._fit_mean(data, steered, noise)
                scatter = fit_fronts(examples(near), self._device, rng, scatter)
            scatter = fit_mades(examples(near), scatter, self._device, rng)

        with_error, without = (
            np.mean(np.sum(((averages - fitted)[core] @ whitening) ** 2, axis=1))
            for fitted in (mean.held_out, mean.at_points)
        )
        variance = max(float(with_error - without), 0.0)
        return ResidualLikelihood(self._prior, mean, whitening, conditions, scatter, variance)

    def _fit_mean(self, data: NoisySummaries, y: Array, noise: Array) -> _Mean:
        whitening, colouring = symmetric_power(noise, -0.5), symmetric_power(noise, 0.5)
        process = fit_gaussian_process(
            self._prior.standardise(data.theta),
            y @ whitening,
            data.remoteness,
            noisy=True,
            start=self._kernel,
            expect_zero=data.expect_zero,
        )
        self._kernel = process.kernel
        weights = process.kernel.weights(data.remoteness)
        return _Mean(
            process,
            colouring,
            y - process.noise_residuals @ colouring,
            y - process.held_out_residuals @ colouring,
            weights >= min(0.5, np.median(weights)),
        )
