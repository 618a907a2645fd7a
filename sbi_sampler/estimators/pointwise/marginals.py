"""Each point's own distribution. Called with values and surfaces, it gives their log-densities."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.estimators.pointwise.shapes import Shapes, fit_shapes
from sbi_sampler.estimators.pointwise.surfaces import Surface, fit_surface
from sbi_sampler.estimators.regression.gaussian_process import Expansion

_STEPS, _MOST_LEVERAGE = 3, 0.05
_MOST_STEP = 5.0  # of a centre, in its point's typical scales
_LEAST_COUNT = 0.2  # expected in all the simulations, where none was seen
_MOST_LOG_SCALE = 30.0


@dataclass(frozen=True)
class Gaussian:
    """Its surfaces are each point's mean."""

    sigma: Array

    def __call__(self, values: Array, surfaces: Tensor) -> Tensor:
        white = (surfaces - values) / self.sigma
        return white * white * -0.5 - np.log(np.sqrt(2 * np.pi) * self.sigma)


@dataclass(frozen=True)
class Continuous:
    """Its surfaces are each point's centre, and then the logarithm of its scale."""

    shapes: Shapes

    def __call__(self, values: Array, surfaces: Tensor) -> Tensor:
        xp, size = namespace_of(surfaces), values.shape[-1]
        log_scale = xp.clip(surfaces[:, size:], -_MOST_LOG_SCALE, _MOST_LOG_SCALE)
        return self.shapes.log_prob((-surfaces[:, :size] + values) * xp.exp(-log_scale)) - log_scale


@dataclass(frozen=True)
class Counts:
    """Its surfaces are the roots of the means. A mean m has the variance m + `excess` m^2.

    That is a Poisson, a negative binomial or, with a negative excess, a binomial.
    """

    excess: Array
    least: float

    def __call__(self, values: Array, surfaces: Tensor) -> Tensor:
        xp, mean = namespace_of(surfaces), self.mean(surfaces)
        excess = np.where(self.excess == 0, 1e-30, self.excess)
        growth = xp.maximum(excess * mean, -0.999)
        log_prob = xp.log(mean) * values - xp.log1p(growth) * (values + 1 / excess)
        return log_prob + self._constant(values)

    def mean(self, roots: Tensor) -> Tensor:
        """A root that crosses zero must not rise again."""
        xp = namespace_of(roots)
        return ((roots + xp.sqrt(roots * roots + 4 * self.least)) / 2) ** 2

    def _constant(self, values: Array) -> Array:
        trials = 1 / np.abs(self.excess).clip(1e-9)
        top = np.where(self.excess > 0, trials + values, np.maximum(trials, values) + 1)
        product = special.gammaln(top) - special.gammaln(top - values) - values * np.log(trials)
        return product * (self.excess != 0) - special.gammaln(values.clip(0) + 1)


type Marginal = Gaussian | Continuous | Counts


@dataclass(frozen=True)
class Fitted:
    """`parts` of the surfaces, less any guess. `freedom` counts the numbers that were fitted."""

    marginal: Marginal
    parts: Array
    freedom: float


def fit_gaussian(expansion: Expansion, draws: Array, guess: Array | None, hints: Array) -> Fitted:
    """`draws` is (draws of each, simulations, points), and has been whitened."""
    draws = draws if guess is None else draws - guess
    centre, weights = fit_surface(expansion, draws.mean(axis=0), hints), expansion.root_weights**2
    variance = np.mean((draws - centre.values) ** 2 * weights) / weights.mean()
    sigma = np.sqrt(variance * _inflation(centre, draws))
    return _joined(Gaussian(np.full(draws.shape[2], sigma)), centre)


def fit_continuous(expansion: Expansion, draws: Array, guess: Array | None, hints: Array) -> Fitted:
    """Fisher scoring, for `draws` as (draws of each, simulations, points)."""
    count, size = draws.shape[1:]
    centre_guess, scale_guess = np.hsplit(
        np.zeros((count, 2 * size)) if guess is None else guess, 2
    )
    centre = fit_surface(expansion, winsorised(draws - centre_guess).mean(axis=0), hints)
    residuals = draws - centre_guess - centre.values
    # Absolute residuals give a first scale that a few outliers cannot move.
    sizes = np.abs(residuals) * np.exp(-scale_guess)
    typical = np.maximum(np.median(sizes, axis=(0, 1)), 0.1 * sizes.mean(axis=(0, 1))) + 1e-150
    typical = typical if guess is None else np.median(typical)
    targets = np.log(1.5 * typical + sizes * 3).mean(axis=0) - 1.15
    scale = fit_surface(expansion, targets, hints[:0])

    def standardised() -> Array:
        residuals = draws - centre_guess - centre.values
        return residuals * np.exp(-scale_guess - scale.values)

    # A row far from the others decides its own scale, which one outlier would then blow up.
    damping = np.minimum(_MOST_LEVERAGE / np.sum(expansion.basis**2, axis=1, keepdims=True), 1.0)
    damping /= np.median(damping)
    for _ in range(_STEPS):
        standard = standardised()
        shifts, stretches = fit_shapes(standard.reshape(-1, size)).pulls(standard)
        sigma = np.exp(scale_guess + scale.values)
        sigma = np.minimum(sigma, _MOST_STEP * np.median(sigma, axis=0))
        stretches = stretches.mean(axis=0) * np.minimum(damping, 1.0)
        scale = fit_surface(expansion, scale.values + stretches, hints[:0])
        centre = fit_surface(expansion, centre.values + sigma * shifts.mean(axis=0), hints)

    standard = standardised().reshape(-1, size) * np.sqrt(_inflation(centre, draws))
    return _joined(Continuous(fit_shapes(standard)), centre, scale)


def fit_counts(expansion: Expansion, draws: Array, guess: Array | None, hints: Array) -> Fitted:
    """A count's root has about the same noise whatever its mean."""
    each, count, size = draws.shape
    guess = np.zeros((count, size)) if guess is None else guess
    marginal, average = Counts(np.zeros(size), _LEAST_COUNT / each / count), draws.mean(axis=0)
    overall = average.mean(axis=0) + marginal.least
    hints = hints / np.sqrt(overall)
    root = fit_surface(expansion, np.sqrt(average + np.minimum(overall, 0.25)) - guess, hints)
    for _ in range(_STEPS + 2):
        mean = marginal.mean(root.values + guess)
        steps = (average - mean) / (2 * np.sqrt(np.maximum(mean, 0.1 * np.minimum(overall, 1))))
        root = fit_surface(expansion, root.values + steps, hints)
    excess = _excess(draws, marginal.mean(root.values + guess), _inflation(root, draws))
    return _joined(Counts(excess, marginal.least), root)


def _excess(draws: Array, mean: Array, inflation: float) -> Array:
    """None, one for all the points, or each point's own: the simplest that the scatter allows."""
    surplus = (draws - mean) ** 2 * inflation - draws
    own = np.zeros(mean.shape[1])
    for _ in range(3):
        weights = 1 / (1 + own.clip(0) * mean) ** 2
        information = len(draws) * np.sum(weights * mean**2, axis=0) / 2 + 1e-12
        own = np.sum(weights * surplus, axis=(0, 1)) / 2 / information
    for simpler in (0.0, np.average(own, weights=information)):
        if stats.chi2.sf(information @ (own - simpler) ** 2 / 1.5, len(own)) > 1e-3:
            return np.full(len(own), simpler)
    return own * (1 - 1 / (information * own**2).clip(1))


def _inflation(centre: Surface, draws: Array) -> float:
    """Of the variance. A fresh simulation also has the centre's error, which these have lost."""
    leverage = min(centre.freedom / draws[..., 0].size, 0.5)
    return (1 + leverage) / (1 - leverage)


def winsorised(values: Array) -> Array:
    return values.clip(*np.quantile(values, [0.005, 0.995], axis=(0, 1)))


def _joined(marginal: Marginal, *surfaces: Surface) -> Fitted:
    freedom = sum(surface.freedom * surface.parts.shape[1] for surface in surfaces)
    return Fitted(marginal, np.hstack([surface.parts for surface in surfaces]), freedom)


FITS = {Gaussian: fit_gaussian, Continuous: fit_continuous, Counts: fit_counts}
