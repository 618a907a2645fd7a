"""Fit each form of pointwise likelihood that may suit a simulator's noise.

None needs summaries, so none loses anything to compression. Each is right only for noise of its
own form, which held-out simulations must show.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import linear_residuals, second_moment, symmetric_power
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.pointwise.density import PointwiseDensity, Section
from sbi_sampler.estimators.pointwise.frames import Frame, are_counts
from sbi_sampler.estimators.pointwise.marginals import (
    FITS,
    Fitted,
    fit_continuous,
    fit_counts,
    fit_gaussian,
    winsorised,
)
from sbi_sampler.estimators.pointwise.surfaces import are_correlated, fit_surface
from sbi_sampler.estimators.regression.gaussian_process import Expansion, tuned_kernel
from sbi_sampler.estimators.regression.kernel import Kernel
from sbi_sampler.estimators.residuals.independent_axes import independent_axes
from sbi_sampler.estimators.residuals.noise_covariance import (
    sparse_whitening,
    whitening_for,
)

type Fit = Callable[[Expansion, Array, Array | None, Array], Fitted]

_MOST_UNMIXED = 32  # points
_MOST_CENTRES, _ROWS_A_FEATURE = 200, 4
_TUNING_DIRECTIONS, _WAVES, _MOST_PATTERNS = 4, 8, 11


@dataclass(frozen=True)
class NoisyVectors:
    """`draws` is (draws of each, simulations, points). `hints` are patterns that they move in."""

    theta: Array
    draws: Array
    remoteness: Array
    hints: Array


class PointwiseFitter:
    """`start` is the `kernel` of the round before."""

    def __init__(self, prior: Prior, data: NoisyVectors, start: Kernel | None) -> None:
        self._prior, self._data, self._x = prior, data, prior.standardise(data.theta)
        self._rows = data.draws.reshape(-1, data.draws.shape[-1])
        self._plain = Frame.of(self._rows)
        self.kernel = self._tuned_kernel(start)
        most = int(np.clip(len(self._x) // _ROWS_A_FEATURE - len(prior), 1, _MOST_CENTRES))
        self._expansion = Expansion.about(self.kernel, self._x, data.remoteness, most)

    def forms(self, observation: Array, leave_out: Collection[str] = ()) -> dict[str, Likelihood]:
        """By name. The first is the safest guess, where they cannot be tested."""
        wanted = (form for form in self._forms() if form[0] not in leave_out)
        return {name: self._fit(frame, fit, observation) for name, frame, fit in wanted}

    def corrected(self, guess: Likelihood, observation: Array) -> Likelihood:
        """Another simulator's form, with only what differs learned from this one."""
        assert isinstance(guess.summary, Frame) and isinstance(guess.density, PointwiseDensity)
        return self._fit(guess.summary, None, observation, guess.density)

    def _forms(self) -> Iterator[tuple[str, Frame, Fit | None]]:
        plain, (residuals, patterns) = self._plain, self._residuals(self._plain)
        if are_correlated(residuals / _typical_sizes(residuals)):
            for name, is_sparse in (
                ("Gaussian points with shared patterns", False),
                ("linked Gaussian points", True),
            ):
                mixing = whitening_for(residuals, patterns, is_sparse=is_sparse)
                yield name, replace(plain, mixing=mixing), fit_gaussian
            mixing = sparse_whitening(second_moment(residuals), len(residuals))
            yield "linked points", replace(plain, mixing=mixing), fit_continuous
            if (logs := Frame.of(self._rows, takes_logs=True)).floor.any():
                of_logs = self._residuals(logs)
                mixing = whitening_for(*of_logs, is_sparse=False)
                yield "logarithms with shared patterns", replace(logs, mixing=mixing), fit_gaussian
                mixing = whitening_for(*of_logs, is_sparse=True)
                yield "linked logarithms", replace(logs, mixing=mixing), fit_continuous
        yield "independent points", Frame.of(self._rows, keeps_counts=True), None
        if residuals.shape[1] <= min(_MOST_UNMIXED, len(residuals) / 10):
            mixing = symmetric_power(second_moment(residuals), -0.5)
            mixing = mixing @ independent_axes(residuals @ mixing)
            yield "mixed independent sources", replace(plain, mixing=mixing), fit_continuous
        # The cosine waves of stationary noise are nearly independent, whatever sets its spectrum.
        waves = fft.dct(np.diag(1 / _typical_sizes(residuals)), norm="ortho")
        yield "independent waves", replace(plain, mixing=waves), fit_continuous

    def _fit(
        self,
        frame: Frame,
        fit: Fit | None,
        observation: Array,
        guess: PointwiseDensity | None = None,
    ) -> Likelihood:
        """With no `fit`, counts are told from other numbers, or the `guess` is followed."""
        draws, hints = frame(self._data.draws), self._hints(frame)
        is_count = are_counts(np.concatenate(draws)) & (fit is None)
        plans: list[tuple[Array, Fit, Section | None]] = [
            (np.flatnonzero(~is_count), fit or fit_continuous, None),
            (np.flatnonzero(is_count), fit_counts, None),
        ]
        if guess:
            plans = [(known.columns, FITS[type(known.marginal)], known) for known in guess.sections]
        sections, freedom = [], 0.0
        for columns, chosen, known in plans:
            if len(columns):
                at = known.surfaces(self._x) if known else None
                patterns = hints[:, columns] if at is None else _patterns_of(at, len(columns))
                found = chosen(self._expansion, draws[..., columns], at, patterns)
                earlier = known.processes if known else ()
                processes = [self._expansion.process(found.parts), *earlier]
                sections.append(Section(columns, found.marginal, processes))
                freedom += found.freedom
        density = PointwiseDensity(self._prior, sections, freedom / len(self._rows))
        return Likelihood(frame, density, frame(observation))

    def _hints(self, frame: Frame) -> Array:
        return frame.patterns(self._data.hints, np.median(self._rows, axis=0))

    def _residuals(self, frame: Frame) -> tuple[Array, Array]:
        """About a first centre, and the patterns that it moves in, from the strongest."""
        draws, expansion, hints = frame(self._data.draws), self._expansion, self._hints(frame)
        centre = fit_surface(expansion, winsorised(draws).mean(axis=0), hints)
        weights = expansion.root_weights / np.sqrt(np.mean(expansion.root_weights**2))
        residuals = np.concatenate((draws - centre.values) * weights)
        sigma = residuals.std(axis=0).clip(1e-150)
        _, strengths, patterns = np.linalg.svd(centre.parts[1:] / sigma, full_matrices=False)
        waves = fft.idct(np.eye(min(_WAVES, len(sigma) // 4), len(sigma)))  # noise is often smooth
        patterns = patterns[strengths > np.sqrt(len(sigma))]
        return residuals, np.vstack([patterns * sigma, hints, waves * sigma])

    def _tuned_kernel(self, start: Kernel | None) -> Kernel:
        """On the few patterns that a line explains best, as the others show little but noise."""
        x, means = self._x, winsorised(self._plain(self._data.draws)).mean(axis=0)
        y = means / np.quantile(np.abs(linear_residuals(x, means)), 0.8, axis=0).clip(1e-6)
        y -= y.mean(axis=0)
        explained = np.linalg.qr(x - x.mean(axis=0))[0].T @ y
        patterns = np.linalg.svd(explained, full_matrices=False)[2][:_TUNING_DIRECTIONS]
        return tuned_kernel(x, y @ patterns.T, self._data.remoteness, noisy=True, start=start)


def _patterns_of(surfaces: Array, size: int) -> Array:
    """A biased simulator is often off as a change of parameters would be, or by its scatter."""
    centres, log_scales = surfaces[:, :size], surfaces[:, size:]
    moves = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[2]
    scales = np.exp(log_scales).mean(axis=0) if log_scales.size else np.ones(size)
    return np.vstack([scales, moves[: min(size // 4, _MOST_PATTERNS)]])


def _typical_sizes(residuals: Array) -> Array:
    return np.abs(residuals).mean(axis=0).clip(1e-150)
