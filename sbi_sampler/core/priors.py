"""Priors that are a product of one-dimensional SciPy distributions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

_NORMAL_GRID = np.linspace(-8.0, 8.0, 8001)


class Prior:
    """Named, independent parameters.

    Each value of `marginals` is a frozen continuous SciPy distribution, or `(lower, upper)` for a
    flat prior. Methods take and return one row per point.
    """

    def __init__(self, marginals: Mapping[str, Any]) -> None:
        if not marginals:
            raise SbiError("There is no varied parameter to infer.")
        self.names = list(marginals)
        self.marginals = [_distribution(name, value) for name, value in marginals.items()]
        self.lower, self.upper = np.array([m.support() for m in self.marginals], float).T
        self._quantiles = np.array([_normal_quantiles(m) for m in self.marginals])
        weights = stats.norm.pdf(_NORMAL_GRID) * (np.abs(_NORMAL_GRID) < 3.5)
        self.mean = np.average(self._quantiles, axis=1, weights=weights)
        self.std = _weighted_std(self._quantiles, weights)

        # A parameter whose prior is about flat in its logarithm is modelled in its logarithm.
        low, median, high = self.from_normal(np.outer([-2.0, 0.0, 2.0], np.ones(len(self))))
        self._is_scale = (self.lower > 0) & (high - median > 3 * (median - low))
        warped = self._warp(self._quantiles.T).T
        self._centre = np.average(warped, axis=1, weights=weights)
        self._spread = _weighted_std(warped, weights)

    def __len__(self) -> int:
        return len(self.names)

    def log_prob(self, theta: Array) -> Array:
        return np.sum([m.logpdf(x) for m, x in zip(self.marginals, theta.T, strict=True)], axis=0)

    def from_unit(self, unit: Array) -> Array:
        """The inverse CDF of points in the unit cube."""
        return np.column_stack([m.ppf(u) for m, u in zip(self.marginals, unit.T, strict=True)])

    def from_normal(self, normal: Array) -> Array:
        """Map standard normal points onto the prior, by a table that is quick for any shape."""
        step = _NORMAL_GRID[1] - _NORMAL_GRID[0]
        position = np.clip((normal - _NORMAL_GRID[0]) / step, 0, len(_NORMAL_GRID) - 1.001)
        cell, column = position.astype(np.intp), np.arange(len(self))
        left, right = self._quantiles[column, cell], self._quantiles[column, cell + 1]
        return left + (position - cell) * (right - left)

    def standardise(self, theta: Array) -> Array:
        """Unit-free coordinates, with zero mean and unit variance under the prior."""
        return (self._warp(theta) - self._centre) / self._spread

    def require_inside(self, theta: Array, what: str) -> None:
        for name, value, low, high in zip(self.names, theta, self.lower, self.upper, strict=True):
            if not low <= value <= high:
                raise SbiError(
                    f"{what} {name} = {value:g} is outside its prior [{low:g}, {high:g}]."
                )

    def _warp(self, theta: Array) -> Array:
        warped = np.array(theta, float)
        scales, lower = warped[..., self._is_scale], self.lower[self._is_scale]
        # Simulations made under a wider prior can lie below this one, and even below zero.
        warped[..., self._is_scale] = np.log(scales.clip(lower)) + (scales / lower - 1).clip(max=0)
        return warped


def _distribution(name: str, value: Any) -> Any:
    if hasattr(value, "ppf") and hasattr(value, "logpdf"):
        return value
    if np.shape(value) == (2,) and np.isfinite(value).all() and value[0] < value[1]:
        return stats.uniform(value[0], value[1] - value[0])
    raise SbiError(
        f"The prior of {name} must be (lower, upper) or a continuous SciPy distribution."
    )


def _normal_quantiles(marginal: Any) -> Array:
    tail = special.ndtr(-np.abs(_NORMAL_GRID))
    quantiles = np.where(_NORMAL_GRID < 0, marginal.ppf(tail), marginal.isf(tail))
    return np.clip(quantiles, *marginal.support())


def _weighted_std(rows: Array, weights: Array) -> Array:
    centred = rows - np.average(rows, axis=1, weights=weights)[:, None]
    return np.sqrt(np.average(centred**2, axis=1, weights=weights))
