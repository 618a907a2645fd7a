"""Is the observation typical of the simulations, in its summaries and in the rest of it?"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from sbi_sampler.checks.check import Check
from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.residuals.noise_covariance import estimate_noise
from sbi_sampler.simulation.compression import orthonormal_rows
from sbi_sampler.simulation.noise import GaussianNoise

NAME = "fit"

_LEAST_P = 0.0007  # three sigma on one side, shared between the two parts
_WAVES = 4


@dataclass(frozen=True)
class Residuals:
    """Whitened data less their prediction, for mock observations at their own parameters and for
    the real one at draws from its posterior. If the model is right, the two are alike."""

    mocks: Array
    observed: Array

    def along(self, directions: Array) -> Residuals:
        return Residuals(self.mocks @ directions.T, self.observed @ directions.T)

    def across(self, directions: Array) -> Residuals:
        return Residuals(*(r - r @ directions.T @ directions for r in (self.mocks, self.observed)))

    def chi2(self) -> tuple[Array, Array]:
        return np.sum(self.mocks**2, axis=1), np.sum(self.observed**2, axis=1)

    def p_value(self) -> float:
        """The share of mocks that fit worse. Past the last one, a fitted gamma stands in."""
        mocks, observed = self.chi2()
        scale = max(mocks.var() / max(mocks.mean(), 1e-300), 1e-300)
        counted = 1 - np.searchsorted(np.sort(mocks), observed) / len(mocks)
        fitted = stats.gamma.sf(observed, max(mocks.mean() / scale, 1e-9), scale=scale)
        return float(np.maximum(counted, np.nan_to_num(fitted)).mean())


@dataclass(frozen=True)
class GoodnessOfFit:
    """`discarded_p` is None if compression discards nothing. The arrays are in the data's units."""

    summaries_p: float
    discarded_p: float | None
    observation: Array
    prediction: Array
    sigma: Array

    def check(self) -> Check:
        parts = {"its summaries": self.summaries_p}
        if self.discarded_p is not None:
            parts["the part that compression discards"] = self.discarded_p
        part = min(parts, key=parts.__getitem__)
        if parts[part] < _LEAST_P:
            finding = f"the observation is unlike the simulations in {part}"
            return Check(NAME, False, f"{finding} (p {_as_text(parts[part])})")
        listed = " and ".join(f"{_as_text(p)} in {part}" for part, p in parts.items())
        return Check(NAME, True, f"the observation is typical, with p {listed}")


def discarded_p_value(residuals: Residuals, summaries: Array, noise: GaussianNoise) -> float:
    """The worse of two tests, across the whitened directions of the `summaries`.

    One is of the whole chi2. An additive systematic is smooth, and would hide among hundreds of
    degrees of freedom, so the other is of the few smoothest patterns.
    """
    rest, position = residuals.across(summaries), (np.arange(noise.size) + 0.5) / noise.size
    waves = np.cos(np.pi * np.outer(np.arange(_WAVES), position))
    patterns = noise.whiten(np.vstack([waves, waves * np.sqrt(np.diag(noise.covariance))]))
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True).clip(1e-300)
    smooth = orthonormal_rows(patterns - patterns @ summaries.T @ summaries)
    return min(2 * rest.p_value(), 2 * rest.along(smooth).p_value(), 1.0)


def regressed(
    features: Array, vectors: Array, observed_features: Array, observation: Array
) -> tuple[Residuals, GaussianNoise, Array]:
    """Residuals about a linear fit, their covariance, and the mean prediction for the observation.

    Half of the rows make the fit and the others are the mocks, so a poor fit only costs power.
    """
    centre, width = features.mean(axis=0), features.std(axis=0).clip(1e-300)
    basis, observed_basis = (
        np.column_stack([np.ones(len(rows)), (rows - centre) / width])
        for rows in (features, observed_features)
    )
    coefficients = np.linalg.lstsq(basis[::2], vectors[::2], rcond=1e-8)[0]
    residuals, predictions = vectors - basis @ coefficients, observed_basis @ coefficients
    covariance = estimate_noise(residuals[::2])[0]
    # A point that the features fix exactly has only rounding error left.
    covariance.flat[:: len(covariance) + 1] += (1e-6 * vectors.std(axis=0)) ** 2 + 1e-300
    noise = GaussianNoise(covariance)
    white = Residuals(noise.whiten(residuals[1::2]), noise.whiten(observation - predictions))
    return white, noise, predictions.mean(axis=0)


def _as_text(p: float) -> str:
    return f"{p:.2g}" if p >= 1e-6 else "below 1e-06"
