"""Fit a Gaussian process with several outputs, when only the length of their vector is known.

A bare log-likelihood is usually a chi2, and the residuals behind it are far smoother than it is. A
line in them is already a Gaussian posterior, and a slight bend is a banana.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, optimize

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess
from sbi_sampler.estimators.regression.kernel import Kernel, inverse_from_factor, rate_terms

_TUNINGS, _STEPS, _CORRECTIONS = 8, 15, 3
_FIRST_LOG_RATE, _FIRST_LOG_VARIANCE, _FIRST_LOG_NOISES = -1.5, -4.0, (-8.0, -3.0)
_LARGEST_LOG_CHANGE = 3.0  # a tuning holds the directions fixed, so it must not go far


def fit_hidden_vector(x: Array, lengths: Array, remoteness: Array) -> GaussianProcess:
    """Its `held_out_residuals` are errors in the length."""
    size, near = x.shape[1], np.argsort(remoteness)[: max(len(x) // 2, 2)]
    origin, widths = x[near].mean(axis=0), x[near].std(axis=0).clip(1e-9)
    z, unit = (x - origin) / widths, float(np.median(lengths[near]))
    reach = (np.sqrt(2 * remoteness + size) - np.sqrt(size)) / unit
    numbers = np.r_[[_FIRST_LOG_RATE] * size, [_FIRST_LOG_VARIANCE] * (size + 1), _FIRST_LOG_NOISES]
    process = _Process(z, lengths / unit, reach**4, numbers)
    weights = process.solve(np.c_[z / np.sqrt(size), np.full(len(z), lengths.min() / unit)])
    for _ in range(_TUNINGS):
        values = process.values(weights)
        # The bends are turned into as few outputs as they can be, and each gets its own variance.
        bends = values - process.basis @ np.linalg.lstsq(process.basis, values)[0]
        values = values @ np.linalg.eigh(bends.T @ bends)[1]
        process = process.tuned(_directions(values))
        weights = process.solve(values)
    precision = inverse_from_factor(process.factor(_directions(process.values(weights))))
    return GaussianProcess(
        kernel=Kernel(process.kernel.rates / widths, 0.0, 0.0),
        origin=origin,
        centres=x - origin,
        coefficients=unit * weights * process.variances,
        linear_coefficients=unit * (process.basis / np.r_[1.0, widths]).T @ weights,
        held_out_residuals=(precision @ lengths / np.diag(precision))[:, None],
    )


@dataclass(frozen=True)
class _Process:
    """`numbers` are the logarithms of the rates, of each output's variance, and of two noises."""

    z: Array
    lengths: Array
    remote: Array
    numbers: Array

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(np.exp(self.numbers[: self.z.shape[1]]), *np.exp(self.numbers[-2:]))

    @cached_property
    def variances(self) -> Array:
        return np.exp(self.numbers[self.z.shape[1] : -2])

    @cached_property
    def basis(self) -> Array:
        return np.c_[np.ones(len(self.z)), self.z]

    @cached_property
    def _smooth(self) -> Array:
        return self.kernel(self.z, self.z)

    @cached_property
    def _linear(self) -> Array:
        return self.basis @ self.basis.T

    @cached_property
    def _noise(self) -> Array:
        rounding = 1e-12 * (np.diag(self._linear) + self.variances.max())
        return self.kernel.nugget + self.kernel.remote_nugget * self.remote + rounding

    def values(self, weights: Array) -> Array:
        return self._smooth @ weights * self.variances + self.basis @ (self.basis.T @ weights)

    def factor(self, directions: Array, share: float = 1.0) -> Array:
        """Of the covariance of the outputs' components along `directions`."""
        linear = directions @ directions.T * self._linear
        return self._factor(share * (self._bent(directions) + linear))

    def solve(self, start: Array) -> Array:
        """The best weights, by Levenberg-Marquardt steps from the directions of `start`."""
        targets = _directions(start) * self.lengths[:, None]
        factors = (self._factor(v * self._smooth + self._linear) for v in self.variances)
        weights = np.column_stack(list(map(_solve, factors, targets.T, strict=True)))
        share, least = 0.3, self._misfit(weights)
        for _ in range(_STEPS):
            tried = self._step(weights, share)
            if (misfit := self._misfit(tried)) < least:
                weights, least, share = tried, misfit, min(2 * share, 1.0)
            else:
                share /= 5
        return weights

    def tuned(self, directions: Array) -> _Process:
        """By the marginal likelihood of the lengths, as components along `directions`."""

        def with_numbers(numbers: Array) -> _Process:
            return _Process(self.z, self.lengths, self.remote, numbers)

        size, now = self.z.shape[1], self.numbers[:, None]
        ranges = [(-6.0, 3.0)] * size + [(-16.0, 6.0)] * (size + 1) + [(-20.0, 0.0)] * 2
        found = optimize.minimize(
            lambda numbers: with_numbers(numbers).loss(directions),
            self.numbers,
            jac=True,
            bounds=np.clip(ranges, now - _LARGEST_LOG_CHANGE, now + _LARGEST_LOG_CHANGE),
            options={"maxfun": 10},
        )
        return with_numbers(found.x.round(2))

    def loss(self, directions: Array) -> tuple[float, Array]:
        inverse = inverse_from_factor(factor := self.factor(directions))
        weights = inverse @ self.lengths
        sensitivity = (inverse - np.outer(weights, weights)) / 2
        penalty, slopes = rate_terms(self.kernel, self.z, sensitivity * self._bent(directions))
        value = weights @ self.lengths / 2 + np.log(np.diag(factor)).sum() + penalty
        gradient = [
            slopes,
            self.variances * np.sum((sensitivity * self._smooth) @ directions * directions, axis=0),
            [self.kernel.nugget * np.trace(sensitivity)],
            [self.kernel.remote_nugget * np.diag(sensitivity) @ self.remote],
        ]
        return value / len(weights), np.concatenate(gradient) / len(weights)

    def _step(self, weights: Array, share: float) -> Array:
        """Refit a `share` of the solution. Corrections then follow the directions as they turn."""
        directions, weights = _directions(self.values(weights)), (1 - share) * weights
        factor, total = self.factor(directions, share), np.zeros(len(weights))
        gap = self.lengths - np.sum(self.values(weights) * directions, axis=1)
        for _ in range(_CORRECTIONS):
            total += (change := _solve(factor, gap))
            weights = weights + share * change[:, None] * directions
            gap = self.lengths - np.linalg.norm(self.values(weights), axis=1) - self._noise * total
        return weights

    def _misfit(self, weights: Array) -> float:
        errors = np.linalg.norm(values := self.values(weights), axis=1) - self.lengths
        return float(np.sum(errors**2 / self._noise) + np.sum(weights * values))

    def _bent(self, directions: Array) -> Array:
        return (directions * self.variances) @ directions.T * self._smooth

    def _factor(self, covariance: Array) -> Array:
        return linalg.cholesky(covariance + np.diag(self._noise), lower=True, check_finite=False)


def _solve(factor: Array, column: Array) -> Array:
    return linalg.cho_solve((factor, True), column, check_finite=False)


def _directions(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
