"""Bayesian linear regression of noisy vectors, with their covariance unknown too."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.linalg import second_moment, symmetric_power


@dataclass(frozen=True)
class LinearFit:
    """Vectors are Gaussian, and `(vectors - intercept - x @ slopes) @ whitening` is white."""

    intercept: Array
    slopes: Array
    whitening: Array

    def residuals(self, vectors: Array, x: Tensor) -> Tensor:
        return -x @ (self.slopes @ self.whitening) + (vectors - self.intercept) @ self.whitening

    def log_prob(self, vectors: Array, x: Tensor) -> Tensor:
        white = self.residuals(vectors, x)
        constant = self.log_jacobian - len(self.whitening) * float(np.log(2 * np.pi)) / 2
        return constant - namespace_of(x).sum(white * white, 1) / 2

    @property
    def log_jacobian(self) -> float:
        return float(np.linalg.slogdet(self.whitening)[1])

    def posterior(self, vectors: Array) -> tuple[Array, Array]:
        """The mean of `x` for each vector, and its precision, under a standard normal prior."""
        response = self.slopes @ self.whitening
        precision = response @ response.T + np.eye(len(response))
        gain = self.whitening @ np.linalg.solve(precision, response).T
        return (vectors - self.intercept) @ gain, precision


def fit_linear(x: Array, draws: Array, *, add_unit_noise: bool = False) -> LinearFit:
    """The mean and covariance of the predictive distribution, at a typical row of `x`.

    `draws` is (rows, draws of each, size). The coefficients have a flat prior and the covariance an
    inverse Wishart one, and both are integrated out. What a line cannot follow counts as noise.
    """
    (rows, count, size), averages = draws.shape, draws.mean(axis=1)
    centre, mean = x.mean(axis=0), averages.mean(axis=0)
    slopes = np.linalg.lstsq(x - centre, averages - mean)[0]
    residuals, fitted = averages - mean - (x - centre) @ slopes, x.shape[1] + 1
    scatter, freedom = residuals.T @ residuals, rows - fitted
    if add_unit_noise:
        within = np.eye(size)
    else:
        within = second_moment((draws - averages[:, None]).reshape(-1, size))
        scatter += np.diag(np.diag(scatter)) / rows
        freedom -= (size + 1) * (count == 1)
    covariance = within + scatter * (1 + fitted / rows) / max(freedom, 1)
    return LinearFit(mean - centre @ slopes, slopes, symmetric_power(covariance, -0.5))
