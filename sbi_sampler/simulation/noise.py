"""Gaussian noise with a known covariance."""

import math

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.covariance import checked_factor
from sbi_sampler.core.errors import SbiError


class GaussianNoise:
    """Draws and whitens vectors (along their last axis) in float64, whatever their units.

    Like CosmoSIS's Gaussian likelihood, it uses the covariance's lower triangle.
    """

    def __init__(self, covariance: Array, size: int | None = None, name: str = "the data") -> None:
        self.covariance = covariance = np.atleast_2d(np.asarray(covariance, float))
        self._factor, self.size = checked_factor(covariance, name, size), len(covariance)
        self.log_determinant = 2 * float(np.log(np.diag(self._factor)).sum())

    def draw(self, mean: Array, count: int, rng: np.random.Generator) -> Array:
        return mean + self.colour(rng.standard_normal((count, self.size)))

    def colour(self, white: Array) -> Array:
        return white @ self._factor.T

    def whiten(self, vectors: Array) -> Array:
        columns = np.reshape(vectors, (math.prod(np.shape(vectors)[:-1]), self.size)).T
        white = linalg.solve_triangular(self._factor, columns, lower=True, check_finite=False)
        return white.T.reshape(np.shape(vectors))

    def weights_for(self, directions: Array) -> Array:
        """Rows that take raw vectors to their components along whitened `directions`."""
        return linalg.solve_triangular(self._factor, directions.T, lower=True, trans="T").T

    def chi2(self, residuals: Array) -> Array:
        return np.sum(self.whiten(residuals) ** 2, axis=-1)


def require_finite(vector: Array, name: str) -> None:
    bad = np.flatnonzero(~np.isfinite(vector))
    if len(bad):
        value, masked = vector[bad[0]], ", or masked" * bool(np.isnan(vector[bad[0]]))
        raise SbiError(f"{name} is {value} at index {bad[0]} (counting from 0){masked}.")
