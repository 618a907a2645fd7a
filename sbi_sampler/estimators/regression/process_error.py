"""A saved Gaussian process's own uncertainty, rebuilt from the points that it learned from."""

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess

# A prediction costs the square of this. Points that are left out make the error larger.
_MOST_POINTS = 400
_JITTER = 1e-10


class ProcessError:
    """The outputs' errors at a point have `covariance` times the `variance` there.

    As in the fit, the linear part is free and `remoteness` loosens a point's hold.
    """

    def __init__(self, process: GaussianProcess, x: Array, remoteness: Array) -> None:
        rows = np.argsort(remoteness, kind="stable")
        rows = rows[np.linspace(0, len(x) - 1, min(len(x), _MOST_POINTS)).round().astype(int)]
        self._kernel, self._local = process.kernel, process.local
        self._points = points = process.local(x[rows])
        noise = self._noise(remoteness[rows]) + _JITTER
        factor = linalg.cholesky(self._kernel(points, points) + np.diag(noise), lower=True)
        self._whitening = linalg.solve_triangular(factor, np.eye(len(points)), lower=True).T

        design = self._whitening.T @ np.column_stack([np.ones(len(points)), points])
        self._linear, scales, axes = np.linalg.svd(design, full_matrices=False)
        self._to_linear = axes.T / scales.clip(1e-12 * scales[0])

        white = self._whitening.T @ process(x[rows])
        white -= self._linear @ (self._linear.T @ white)
        # The fit has smoothed its outputs, so they hold fewer free numbers than there are points.
        freedom = np.sum(1 - noise * np.sum(self._whitening**2, axis=1)) - len(scales)
        self.covariance = white.T @ white / max(freedom, 1.0)

    def variance(self, x: Tensor, remoteness: Tensor) -> Tensor:
        xp, x = namespace_of(x), self._local(x)
        white = self._kernel(x, self._points) @ self._whitening
        trend = x @ self._to_linear[1:] + self._to_linear[0] - white @ self._linear
        unexplained = xp.maximum(self._kernel.variance - xp.sum(white * white, 1), 0.0)
        return unexplained + xp.sum(trend * trend, 1) + self._noise(remoteness)

    def _noise(self, remoteness: Tensor) -> Tensor:
        return self._kernel.nugget + self._kernel.remote_nugget * remoteness**2
