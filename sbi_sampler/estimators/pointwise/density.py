"""Each point has its own distribution, which moves with the parameters. A Gaussian copula ties them.

It needs no summaries, so it loses nothing to compression. It is right only for noise of this
form, which held-out simulations must show.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.linalg import linear_residuals
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.pointwise.marginals import (
    Continuous,
    Counts,
    fit_continuous,
    fit_counts,
)
from sbi_sampler.estimators.pointwise.surfaces import are_correlated
from sbi_sampler.estimators.regression.gaussian_process import (
    Expansion,
    GaussianProcess,
    tuned_kernel,
)
from sbi_sampler.estimators.regression.kernel import Kernel
from sbi_sampler.estimators.residuals.noise_covariance import estimate_noise

_MOST_CENTRES, _ROWS_A_FEATURE = 200, 4
_TUNING_DIRECTIONS = 4
_CHUNK = 50_000  # numbers, which keeps the work in cache


@dataclass(frozen=True)
class Section:
    """The `marginal` of some `columns`, whose surfaces are the sum of the `processes`."""

    columns: Array
    marginal: Continuous | Counts
    processes: Sequence[GaussianProcess]

    def surfaces(self, x: Tensor) -> Tensor:
        return sum(process(x) for process in self.processes)


@dataclass(frozen=True)
class PointwiseDensity:
    """`whitening` takes the sections' scores, side by side, to independent ones, if they are not.

    `freedom` counts the numbers that were fitted, over the `rows` that they were fitted to.
    """

    prior: Prior
    sections: Sequence[Section]
    whitening: Array | None
    freedom: float

    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        if not isinstance(theta, np.ndarray):
            return self._joint(summaries, self.surfaces(theta))
        step = max(_CHUNK // summaries.shape[1], 32)
        chunks = [slice(start, start + step) for start in range(0, max(len(theta), 1), step)]
        return np.concatenate(
            [
                self._joint(
                    summaries[rows if len(summaries) > 1 else slice(1)], self.surfaces(theta[rows])
                )
                for rows in chunks
            ]
        )

    def table(self, summaries: Array, theta: Array) -> Array:
        """`log_prob` of every row of `summaries` at every row of `theta`."""
        surfaces = self.surfaces(theta)
        return np.array([self._joint(row[None], surfaces) for row in summaries])

    def surfaces(self, theta: Tensor) -> list[Tensor]:
        x = self.prior.standardise(theta)
        return [section.surfaces(x) for section in self.sections]

    def terms(self, summaries: Array, surfaces: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The sum of the points' own log-densities, and their scores."""
        xp, pairs = namespace_of(surfaces[0]), zip(self.sections, surfaces, strict=True)
        found = [section.marginal(summaries[:, section.columns], at) for section, at in pairs]
        return sum(xp.sum(own, 1) for own, _ in found), xp.concatenate([s for _, s in found], 1)

    def _joint(self, summaries: Array, surfaces: Sequence[Tensor]) -> Tensor:
        total, scores = self.terms(summaries, surfaces)
        if self.whitening is None:
            return total
        xp, white = namespace_of(scores), scores @ self.whitening
        log_volume = float(np.log(np.diag(self.whitening)).sum())
        return total + (xp.sum(scores * scores, 1) - xp.sum(white * white, 1)) / 2 + log_volume


@dataclass(frozen=True)
class NoisyVectors:
    """`draws` is (simulations, draws of each, points). `hints` are patterns that they move in."""

    theta: Array
    draws: Array
    remoteness: Array
    is_count: Array
    hints: Array


def fit_pointwise(
    prior: Prior, data: NoisyVectors, start: Kernel | None, guess: PointwiseDensity | None = None
) -> PointwiseDensity:
    """With a `guess`, only the difference from it is learned."""
    x, draws = prior.standardise(data.theta), data.draws.transpose(1, 0, 2)
    kernel = _tuned_kernel(x, data, start)
    most = int(np.clip(len(x) // _ROWS_A_FEATURE - len(prior), 1, _MOST_CENTRES))
    expansion = Expansion.about(kernel, x, data.remoteness, most)
    guesses = guess.sections if guess else None
    sections, surfaces, freedom = [], [], 0.0
    for fit, chosen in ((fit_continuous, ~data.is_count), (fit_counts, data.is_count)):
        if len(columns := np.flatnonzero(chosen)):
            known = guesses[len(sections)] if guesses else None
            at = known.surfaces(x) if known else None
            found = fit(expansion, draws[..., columns], at, data.hints[:, columns])
            processes = [expansion.process(found.parts), *(known.processes if known else ())]
            sections.append(Section(columns, found.marginal, processes))
            surfaces.append(found.values + (0 if at is None else at))
            freedom += found.freedom
    density = PointwiseDensity(prior, sections, None, freedom / len(x) / len(draws))
    scores = np.vstack([density.terms(draw, surfaces)[1] for draw in draws])
    return replace(density, whitening=_whitening(scores, guess.whitening if guess else None))


def _tuned_kernel(x: Array, data: NoisyVectors, start: Kernel | None) -> Kernel:
    """On the few patterns that a line explains best, as the others show little but noise."""
    means = data.draws.mean(axis=1)
    spread = np.quantile(np.abs(linear_residuals(x, means)), 0.8, axis=0).clip(1e-150)
    y = means.clip(*np.quantile(means, [0.01, 0.99], axis=0)) / spread
    y -= y.mean(axis=0)
    patterns = np.linalg.svd(np.linalg.qr(x - x.mean(axis=0))[0].T @ y, full_matrices=False)[2]
    leading = y @ patterns[:_TUNING_DIRECTIONS].T
    return tuned_kernel(x, leading, data.remoteness, noisy=True, start=start)


def _whitening(scores: Array, guess: Array | None) -> Array | None:
    """Upper triangular. A `guess` is changed only as far as the scores show it to be wrong."""
    white = scores if guess is None else scores @ guess
    if not are_correlated(white):
        return guess if guess is None else guess / np.sqrt(np.mean(white**2))
    factor = linalg.cholesky(estimate_noise(white)[0])
    change = linalg.solve_triangular(factor, np.eye(len(factor)))
    return change if guess is None else guess @ change
