"""Choose the simulations that a line is fitted to: those whose data resemble the observation."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.linear_posterior import LinearDensity
from sbi_sampler.estimators.regression.linear_fit import LinearFit, fit_linear

_KEPT_LINES = 2048  # more than the checks go round
_LEAST_NOISY_ROWS = 100  # fewer could not tell a good line from a lucky one


@dataclass(frozen=True)
class LocalLines:
    """Simulations, with `draws` of their summaries. Each observation gets a line of its own."""

    prior: Prior
    theta: Array
    draws: Array
    is_noise_free: bool

    @property
    def least_rows(self) -> int:
        return 3 * (len(self.prior) + 1) + 3 * self.draws.shape[2] * (not self.is_noise_free)

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        if len(summaries) == 1:
            return self.line_at(summaries[0]).log_prob(summaries, theta)
        starts = 1 + np.flatnonzero(np.diff(summaries, axis=0).any(axis=1))
        parts = zip(np.split(summaries, starts), np.split(theta, starts), strict=True)
        return np.concatenate([self.log_prob(same[:1], points) for same, points in parts])

    def draw(self, summaries: Array, size: int, rng: np.random.Generator) -> Array | None:
        return self.line_at(summaries).draw(summaries, size, rng)

    def line_at(self, summaries: Array) -> LinearDensity:
        return self._lines(tuple(summaries))

    def line_through(self, rows: Array) -> LinearDensity:
        line, prior = self._fit(rows), self.prior
        slopes = line.slopes / prior.std[:, None]
        intercept = line.intercept - prior.mean @ slopes
        return LinearDensity(prior, LinearFit(intercept, slopes, line.whitening))

    def rows_near(self, summaries: Array) -> Array:
        """Ever more local lines rank noisy rows, whose own draws would cut off the noise."""
        counts = [len(self.theta)]
        while counts[-1] // 2 >= max(self.least_rows, _LEAST_NOISY_ROWS * (not self.is_noise_free)):
            counts.append(counts[-1] // 2)
        if self.is_noise_free:
            order = np.argsort(np.sum((self.draws[:, 0] - summaries) ** 2, axis=1), kind="stable")
        else:
            order = np.arange(len(self.theta))
            for count in counts[: max(len(counts) - 1, 1)]:
                fits = self._fit(order[:count]).log_prob(summaries, self.x)
                order = np.argsort(-fits, kind="stable")
        return self.best_rows(order, counts, counts[-1])

    def best_rows(self, order: Array, counts: Iterable[int], tested: int) -> Array:
        """As many of the first in `order` as best predict the first `tested`, left out in turn.

        More rows pin the coefficients down, and fewer keep the line where it holds.
        """
        x, draws = self.x[order[:tested]], self.draws[order[:tested]]
        means = draws.mean(axis=1)

        def score(count: int) -> float:
            line, basis = self._fit(order[:count]), np.c_[np.ones(count), self.x[order[:count]]]
            leverage = np.sum(np.linalg.qr(basis)[0][:tested] ** 2, axis=1)
            squares = np.sum(line.residuals(means, x) ** 2, axis=1) / (1 - leverage).clip(1e-9) ** 2
            # The noise that averaging has removed.
            unseen = np.sum(line.whitening**2) if self.is_noise_free else 0.0
            unseen += np.mean(np.sum(((draws - means[:, None]) @ line.whitening) ** 2, axis=-1))
            return line.log_jacobian - (squares.mean() + unseen) / 2

        return order[: max(sorted(counts), key=score)]

    @functools.cached_property
    def x(self) -> Array:
        return (self.theta - self.prior.mean) / self.prior.std

    @functools.cached_property
    def _lines(self) -> Callable[[tuple], LinearDensity]:
        def line(summaries: tuple) -> LinearDensity:
            return self.line_through(self.rows_near(np.array(summaries)))

        return functools.lru_cache(_KEPT_LINES)(line)

    def _fit(self, rows: Array) -> LinearFit:
        return fit_linear(self.x[rows], self.draws[rows], add_unit_noise=self.is_noise_free)
