"""A squared-exponential kernel with a length per parameter, tuned by marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from sbi_sampler.core.arrays import Array, Tensor, namespace_of

_PRIOR_LOG_RATE, _PRIOR_LOG_RATE_STD = -1.5, 2.0
_LOG_RATE_RANGE = (-8.0, 7.0)
_LOG_VARIANCE_RANGES = [(-25.0, 8.0), (-45.0, 5.0), (-15.0, 12.0)]


@dataclass(frozen=True)
class Kernel:
    """`rates` are inverse lengths. The variances are relative to the kernel's own.

    A point's noise variance is `nugget + remote_nugget * remoteness**2`, so the fit may let go of
    points far from the posterior to do better near it.
    """

    rates: Array
    nugget: float
    remote_nugget: float
    linear_variance: float = 1.0

    @classmethod
    def initial(cls, x: Array, *, noisy: bool) -> Kernel:
        rate = 0.7 / np.sqrt(x.shape[1])
        return cls(np.full(x.shape[1], rate), 1e-2 if noisy else 1e-6, 1e-9)

    def __call__(self, a: Tensor, b: Array) -> Tensor:
        xp, a, b = namespace_of(a), a * self.rates, b * self.rates
        # One product gives -|a - b|^2 / 2, with no temporary of the result's size.
        half_square = -0.5 * xp.sum(a * a, 1)[:, None]
        left = xp.concatenate([a, half_square, xp.ones_like(half_square)], 1)
        right = np.column_stack([b, np.ones(len(b)), -0.5 * np.sum(b * b, axis=1)])
        exponent = left @ right.T
        return np.exp(exponent, out=exponent) if xp is np else xp.exp(exponent)

    def weights(self, remoteness: Array) -> Array:
        """Each point's precision relative to one at the posterior's peak."""
        return self.nugget / (self.nugget + self.remote_nugget * remoteness**2)


def tune_kernel(x: Array, y: Array, remoteness: Array, starts: list[Kernel]) -> Kernel:
    """The kernel shared by the columns of `y`, each of which has its own amplitude."""
    size, outputs = y.shape
    y = y / np.maximum(np.abs(y).max(axis=0), np.finfo(float).tiny)
    linear, remote = 1 + x @ x.T, remoteness**2

    def loss(logs: Array) -> tuple[float, Array]:
        kernel = _from_logs(logs)
        smooth = kernel(x, x)
        covariance = smooth + kernel.linear_variance * linear
        jitter = 1e-13 * np.diag(covariance)
        covariance.flat[:: size + 1] += kernel.nugget + kernel.remote_nugget * remote + jitter
        factor, failed = linalg.lapack.dpotrf(covariance, lower=True, clean=True)
        if failed:
            return 1e10, np.zeros_like(logs)
        inverse = linalg.lapack.dpotri(factor, lower=True)[0]
        inverse += np.tril(inverse, -1).T
        solved = linalg.cho_solve((factor, True), y, check_finite=False)
        misfit = np.sum(solved * y, axis=0) + 1e-300
        value = size / 2 * np.log(misfit).sum() + outputs * np.log(np.diag(factor)).sum()

        sensitivity = (outputs * inverse - size * (solved / misfit) @ solved.T) / 2
        product = sensitivity * smooth
        spread = product.sum(axis=1) @ x**2 - np.sum((product @ x) * x, axis=0)
        pull = (logs[:-3] - _PRIOR_LOG_RATE) / _PRIOR_LOG_RATE_STD
        gradient = np.r_[
            -2 * kernel.rates**2 * spread + pull / _PRIOR_LOG_RATE_STD,
            kernel.nugget * np.trace(sensitivity),
            kernel.remote_nugget * (np.diag(sensitivity) @ remote),
            kernel.linear_variance * np.vdot(sensitivity, linear),
        ]
        return (value + pull @ pull / 2) / (size * outputs), gradient / (size * outputs)

    bounds = [_LOG_RATE_RANGE] * x.shape[1] + _LOG_VARIANCE_RANGES
    options = {"maxfun": 60, "ftol": 1e-5, "gtol": 1e-4}
    results = [
        optimize.minimize(loss, _to_logs(start), jac=True, bounds=bounds, options=options)
        for start in starts
    ]
    # Rounding keeps the last bits of a pipeline's output from steering the run.
    return _from_logs(min(results, key=lambda result: result.fun).x.round(2))


def _to_logs(kernel: Kernel) -> Array:
    return np.log(np.r_[kernel.rates, kernel.nugget, kernel.remote_nugget, kernel.linear_variance])


def _from_logs(logs: Array) -> Kernel:
    return Kernel(np.exp(logs[:-3]), *np.exp(logs[-3:]))
