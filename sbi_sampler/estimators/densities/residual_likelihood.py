"""The likelihood of noisy summaries, as a learned mean plus learned scatter about it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.linalg import ledoit_wolf, linear_residuals, second_moment, symmetric_power
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.scatter import FRONTS, MADES, Scatter
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess, fit_gaussian_process
from sbi_sampler.estimators.regression.kernel import Kernel
from sbi_sampler.estimators.residuals.gaussianity import departs_from_gaussian


@dataclass(frozen=True)
class NoisySummaries:
    """`draws` is (simulations, draws of each, summaries).

    `known_mean` is a good guess at the mean of the leading summaries, and `expect_white` says that
    unit noise is one too.
    """

    theta: Array
    draws: Array
    indices: Array
    remoteness: Array
    expect_white: bool
    known_mean: Callable[[Tensor], Tensor] | None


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


@dataclass(frozen=True)
class ResidualLikelihood:
    """The mean is `known_mean`, for the leading summaries, plus `process` times `colouring`.

    `model_variance` is the mean's error, summed over summaries, in units of the noise.
    """

    prior: Prior
    known_mean: Callable[[Tensor], Tensor] | None
    process: GaussianProcess
    colouring: Array
    whitening: Array
    centre: Array
    width: Array
    scatter: Scatter
    model_variance: float

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        return self.scatter.log_prob(*self._residuals(summaries, theta)) + self.log_jacobian

    def member_log_probs(self, summaries: Array, theta: Array) -> Array:
        return self.scatter.member_log_probs(*self._residuals(summaries, theta)) + self.log_jacobian

    def _residuals(self, summaries: Array, theta: Tensor) -> tuple[Tensor, Tensor]:
        x = self.prior.standardise(theta)
        mean = self.process(x) @ (self.colouring @ self.whitening)
        if self.known_mean:
            known = self.known_mean(theta)
            mean += known @ self.whitening[: known.shape[1]]
        return -mean + summaries @ self.whitening, _conditions(x, self.centre, self.width)

    @property
    def log_error(self) -> float:
        """The expected error of the log-density: each fitted number adds 1 / rows to its square."""
        size, rows = len(self.whitening), len(self.scatter.held_out)
        front = size * (size / 2 + 2 * len(self.prior) + 4) * bool(self.scatter.flows)
        return float(np.sqrt(self.model_variance + (size * (size + 1) / 2 + front) / rows))

    @functools.cached_property
    def log_jacobian(self) -> float:
        return float(np.linalg.slogdet(self.whitening)[1])

    @property
    def validation_loss(self) -> float:
        return (
            self.model_variance / 2 - float(np.nanmean(self.scatter.held_out)) - self.log_jacobian
        )


def fit_residuals(
    prior: Prior,
    data: NoisySummaries,
    start: Kernel | None,
    device: str,
    rng: np.random.Generator,
    *,
    allow_flows: bool,
) -> ResidualLikelihood:
    """`start` is the kernel of the round before."""
    (_, count, size), known_mean = data.draws.shape, data.known_mean
    if known_mean:
        known = known_mean(data.theta)
        known = np.pad(known, ((0, 0), (0, size - known.shape[1])))
        data = replace(data, draws=data.draws - known[:, None])
    x, averages = prior.standardise(data.theta), data.draws.mean(axis=1)
    if data.expect_white:
        mean = _fit_mean(data, x, averages, np.eye(size), start)
    else:
        mean = _fit_mean(data, x, averages, second_moment(linear_residuals(x, averages)), start)
        noise = second_moment((averages - mean.at_points)[mean.near])
        mean = _fit_mean(data, x, averages, noise, mean.process.kernel)

    near = mean.near
    residuals = (data.draws - mean.at_points[:, None])[near].reshape(-1, size)
    covariance = ledoit_wolf(residuals)[0] if data.expect_white else second_moment(residuals)
    whitening = symmetric_power(covariance, -0.5)
    centre, width = x[near].mean(axis=0), x[near].std(axis=0).clip(1e-12)
    conditions = _conditions(x, centre, width)

    def examples(chosen: Array) -> Examples:
        white = (data.draws[chosen] - mean.at_points[chosen, None]) @ whitening
        rows = np.repeat(np.flatnonzero(chosen), count)
        return Examples(white.reshape(-1, size), conditions[rows], data.indices[rows])

    scatter = Scatter.gaussian(examples(near))
    core = near & (data.remoteness <= np.quantile(data.remoteness[near], 0.8))
    if allow_flows and departs_from_gaussian(examples(core)):
        scatter = FRONTS.fit(examples(near), scatter, device, rng)
        if scatter.flows and count == 1:
            # One step of Fisher scoring: least squares wastes non-Gaussian points.
            white = (averages - mean.at_points) @ whitening
            scores = -scatter.score(white, conditions) @ whitening
            noise = np.linalg.inv(second_moment(scores[near]))
            steered = np.where(near[:, None], mean.at_points + scores @ noise, averages)
            mean = _fit_mean(data, x, steered, noise, mean.process.kernel)
            scatter = FRONTS.fit(examples(near), scatter, device, rng)
        scatter = MADES.fit(examples(near), scatter, device, rng)

    with_error, without = (
        np.mean(np.sum(((averages - fitted)[core] @ whitening) ** 2, axis=1))
        for fitted in (mean.held_out, mean.at_points)
    )
    variance = max(float(with_error - without), 0.0)
    return ResidualLikelihood(
        prior, known_mean, mean.process, mean.colouring, whitening, centre, width, scatter, variance
    )


def _fit_mean(
    data: NoisySummaries, x: Array, y: Array, noise: Array, start: Kernel | None
) -> _Mean:
    whitening, colouring = symmetric_power(noise, -0.5), symmetric_power(noise, 0.5)
    has_guess = data.known_mean is not None
    process = fit_gaussian_process(
        x, y @ whitening, data.remoteness, noisy=True, start=start, expect_zero=has_guess
    )
    weights = process.kernel.weights(data.remoteness)
    return _Mean(
        process,
        colouring,
        y - process.noise_residuals @ colouring,
        y - process.held_out_residuals @ colouring,
        weights >= min(0.5, np.median(weights)),
    )


def _conditions(x: Tensor, centre: Array, width: Array) -> Tensor:
    """Held fixed beyond the simulations, where a flow would extrapolate wildly."""
    return namespace_of(x).clip((x - centre) / width, -6, 6)
