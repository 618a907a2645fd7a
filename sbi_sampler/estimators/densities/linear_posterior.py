"""`method = linear`: a linear-Gaussian likelihood, whose posterior and evidence are analytic.

They are exact for a normal *envelope* of the prior. The true prior is then a weight on each draw,
which is constant for a normal prior and cuts a flat one to its range.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.regression.linear_fit import LinearFit

_WIDTHS = np.geomspace(1, 3, 100)  # of an envelope, in standard deviations of the prior
_BATCH = 20_000
_LEAST_ACCEPTANCE = 0.004  # below this, sequential Monte Carlo is quicker


@dataclass(frozen=True)
class LinearDensity:
    """`fit` takes parameters as they are."""

    prior: Prior
    fit: LinearFit

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        return self.fit.log_prob(summaries, theta)

    def draw(self, summaries: Array, size: int, rng: np.random.Generator) -> Array | None:
        kept: list[Array] = []
        while sum(map(len, kept)) < size:
            theta, log_weights = self.weighted_draws(summaries, _BATCH, rng)
            kept.append(theta[-rng.standard_exponential(_BATCH) < log_weights - self._envelope[1]])
            if len(kept[0]) < _LEAST_ACCEPTANCE * _BATCH:
                return None
        return np.vstack(kept)[:size]

    def weighted_draws(
        self, summaries: Array, size: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draws under the envelope, and the logarithm of the prior over the envelope at each."""
        width, (mean, factor) = self._envelope[0], self._posterior(summaries)
        x = mean + rng.standard_normal((size, len(mean))) @ linalg.inv(factor)
        theta, log_weights = self.prior.mean + x * width, np.full(size, -np.inf)
        inside = self.prior.contains(theta)
        envelope = -np.sum(x[inside] ** 2, 1) / 2 - np.log(np.sqrt(2 * np.pi) * width).sum()
        log_weights[inside] = self.prior.log_prob(theta[inside]) - envelope
        return theta, log_weights

    def envelope_log_evidence(self, summaries: Array) -> float:
        """The evidence is this plus the logarithm of the mean weight of `weighted_draws`."""
        mean, factor = self._posterior(summaries)
        peak = self.log_prob(summaries, self.prior.mean + mean[None] * self._envelope[0])[0]
        return float(peak - mean @ mean / 2 - np.log(np.diag(factor)).sum())

    def _posterior(self, summaries: Array) -> tuple[Array, Array]:
        """In units of the envelope: the mean, and the Cholesky factor of the precision."""
        fit, width = self.fit, self._envelope[0]
        intercept = fit.intercept + self.prior.mean @ fit.slopes
        scaled = LinearFit(intercept, width[:, None] * fit.slopes, fit.whitening)
        mean, precision = scaled.posterior(summaries)
        return mean, np.linalg.cholesky(precision)

    @functools.cached_property
    def _envelope(self) -> tuple[Array, float]:
        """The tightest for each parameter, and the largest log-weight that they allow."""
        prior = self.prior
        grid = prior.from_normal(np.outer(np.linspace(-6, 6, 481), np.ones(len(prior))))
        widths, most = [], 0.0
        for marginal, x, mean, std in zip(
            prior.marginals, grid.T, prior.mean, prior.std, strict=True
        ):
            ratios = marginal.logpdf(x) - stats.norm.logpdf(x, mean, std * _WIDTHS[:, None])
            widths.append(std * _WIDTHS[ratios.max(axis=1).argmin()])
            most += ratios.max(axis=1).min()
        return np.array(widths), float(most)
