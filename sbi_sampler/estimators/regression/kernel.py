"""A squared-exponential kernel with a length per parameter, tuned by marginal likelihood."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize

from sbi_sampler.core.arrays import Array, Tensor, namespace_of

_PRIOR_LOG_RATE, _PRIOR_LOG_RATE_STD = -1.5, 2.0
_LOG_RATE_RANGE = (-8.0, 7.0)
_LOG_VARIANCE_RANGES = [(-25.0, 8.0), (-75.0, 5.0)]
_LOG_CREASE_RANGE = (-25.0, 8.0)
_MOST_CREASES, _LEAST_CREASE_GAIN = 3, 15.0  # nats


@dataclass(frozen=True)
class Kernel:
    """`rates` are inverse lengths. The variances are relative to the smooth part's own.

    A point's noise variance is `nugget + remote_nugget * remoteness**2`, so the fit may let go of
    points far from the posterior to do better near it. Each of the `creases` is a variance and then
    a direction, along which the function may kink or jump. `linear_variance` is no longer used.
    """

    rates: Array
    nugget: float
    remote_nugget: float
    linear_variance: float = 1.0
    creases: tuple[Array, ...] = ()

    @classmethod
    def initial(cls, x: Array, remoteness: Array, *, noisy: bool) -> Kernel:
        rate, nugget = 0.7 / np.sqrt(x.shape[1]), 1e-2 if noisy else 1e-6
        remote = min(nugget / max(float(np.median(remoteness)), 1.0) ** 2, 1e-9)
        return cls(np.full(x.shape[1], rate), nugget, remote)

    def __call__(self, a: Tensor, b: Array) -> Tensor:
        values = self.smooth(a, b)
        for crease in self.creases:
            xp, along = namespace_of(a), a @ crease[1:, None] - b @ crease[1:]
            values += crease[0] * xp.exp(-xp.abs(along))
        return values

    def smooth(self, a: Tensor, b: Array) -> Tensor:
        xp, a, b = namespace_of(a), a * self.rates, b * self.rates
        # One product gives -|a - b|^2 / 2, with no temporary of the result's size.
        half_square = -0.5 * xp.sum(a * a, 1)[:, None]
        left = xp.concatenate([a, half_square, xp.ones_like(half_square)], 1)
        right = np.column_stack([b, np.ones(len(b)), -0.5 * np.sum(b * b, axis=1)])
        exponent = left @ right.T
        return np.exp(exponent, out=exponent) if xp is np else xp.exp(exponent)

    @property
    def variance(self) -> float:
        return 1.0 + sum(crease[0] for crease in self.creases)

    def weights(self, remoteness: Array) -> Array:
        """Each point's precision relative to one at the posterior's peak."""
        return self.nugget / (self.nugget + self.remote_nugget * remoteness**2)


class Tuner:
    """Finds the kernel that the columns of `y` share. Each has its own amplitude.

    The linear part is free in the fit, so it is integrated out here.
    """

    def __init__(self, x: Array, y: Array, remoteness: Array) -> None:
        self._x, self._remote = x, remoteness**2
        self._y = y / np.maximum(np.abs(y).max(axis=0), np.finfo(float).tiny)
        basis, spreads, _ = np.linalg.svd(np.c_[np.ones(len(x)), x], full_matrices=False)
        self._basis = basis[:, spreads > 1e-10 * spreads[0]]
        self._freedom = len(x) - self._basis.shape[1]
        near = np.argsort(remoteness)[: max(len(x) // 3, x.shape[1], 2)]
        self.widths, self.reach = x[near].std(axis=0).clip(1e-4), max(remoteness[near[-1]], 1.0)

    def best(self, starts: list[Kernel]) -> Kernel:
        return min(map(self._descend, starts), key=lambda found: found[0])[1]

    def with_a_crease(self, kernel: Kernel) -> Kernel:
        """`kernel` with one more, if that explains the outputs far better."""
        if len(kernel.creases) >= _MOST_CREASES or self._freedom < 1:
            return kernel
        longer = replace(kernel, rates=kernel.rates / 3)  # they were short, to follow the crease

        def best_along(direction: Array) -> tuple[float, Kernel]:
            tried = (
                replace(base, creases=(*base.creases, np.r_[variance, direction / self.widths / 4]))
                for base in (kernel, longer)
                for variance in np.sqrt(kernel.nugget) * np.array([1e-2, 1.0])
            )
            return min(((self._loss(self._pack(k))[0], k) for k in tried), key=lambda t: t[0])

        axes = np.eye(len(self.widths))
        found = list(map(best_along, axes))
        for a, b in itertools.combinations(axes[np.argsort([f[0] for f in found])[:3]], 2):
            found += [best_along((a + b) / 1.4), best_along((a - b) / 1.4)]
        loss, creased = self._descend(min(found, key=lambda pair: pair[0])[1])
        gain = (self._loss(self._pack(kernel))[0] - loss) * self._y.size
        return creased if gain > _LEAST_CREASE_GAIN + 2 * len(axes) else kernel

    def _descend(self, start: Kernel) -> tuple[float, Kernel]:
        if self._freedom < 1:
            return 0.0, start
        size = len(start.rates)
        bounds = [_LOG_RATE_RANGE] * size + _LOG_VARIANCE_RANGES
        bounds += [_LOG_CREASE_RANGE, *[(-50.0, 50.0)] * size] * len(start.creases)
        options = {"maxfun": 60, "ftol": 1e-5, "gtol": 1e-4}
        result = optimize.minimize(
            self._loss, self._pack(start), jac=True, bounds=bounds, options=options
        )
        # Rounding keeps the last bits of a pipeline's output from steering the run.
        return result.fun, self._unpack(result.x.round(2))

    def _loss(self, numbers: Array) -> tuple[float, Array]:
        x, kernel, outputs = self._x, self._unpack(numbers), self._y.shape[1]
        gaps = [x @ crease[1:, None] - x @ crease[1:] for crease in kernel.creases]
        rough = [c[0] * np.exp(-np.abs(gap)) for c, gap in zip(kernel.creases, gaps, strict=True)]
        smooth = kernel.smooth(x, x)
        noise = np.diag(kernel.nugget + kernel.remote_nugget * self._remote + 1e-13)
        factor, failed = linalg.lapack.dpotrf(sum(rough, smooth + noise), lower=True, clean=True)
        if failed:
            return 1e10, np.zeros_like(numbers)
        trend, triangle = np.linalg.qr(_solve(factor, self._basis))
        white = _solve(factor, self._y)
        white -= trend @ (trend.T @ white)
        misfit = np.sum(white**2, axis=0) + 1e-300
        volume = np.log(np.diag(factor)).sum() + np.log(np.abs(np.diag(triangle))).sum()
        value = self._freedom / 2 * np.log(misfit).sum() + outputs * volume

        solved, trend = _solve(factor, white, "T"), _solve(factor, trend, "T")
        inverse = inverse_from_factor(factor) - trend @ trend.T
        sensitivity = (outputs * inverse - self._freedom * (solved / misfit) @ solved.T) / 2
        penalty, slopes = rate_terms(kernel, x, sensitivity * smooth)
        gradient: list[Any] = [
            slopes,
            [kernel.nugget * np.trace(sensitivity)],
            [kernel.remote_nugget * (np.diag(sensitivity) @ self._remote)],
        ]
        for values, gap in zip(rough, gaps, strict=True):
            product = sensitivity * values
            turning = -2 * np.sum(product * np.sign(gap), axis=1) @ x
            gradient += [[product.sum()], turning / self._crease_units]
        return (value + penalty) / self._y.size, np.concatenate(gradient) / self._y.size

    @property
    def _crease_units(self) -> Array:
        """In these, a direction's numbers are about as large as the logarithms."""
        return 20 * self.widths

    def _pack(self, kernel: Kernel) -> Array:
        creases = [np.r_[np.log(c[0]), c[1:] * self._crease_units] for c in kernel.creases]
        return np.concatenate(
            [np.log([*kernel.rates, kernel.nugget, kernel.remote_nugget]), *creases]
        )

    def _unpack(self, numbers: Array) -> Kernel:
        size = self._x.shape[1]
        rows = numbers[size + 2 :].reshape(-1, size + 1)
        creases = tuple(np.r_[np.exp(row[0]), row[1:] / self._crease_units] for row in rows)
        nugget, remote_nugget = np.exp(numbers[size : size + 2])
        return Kernel(np.exp(numbers[:size]), nugget, remote_nugget, creases=creases)


def rate_terms(kernel: Kernel, x: Array, product: Array) -> tuple[float, Array]:
    """The prior's penalty on the log rates, and the whole loss's slopes in them.

    `product` is the loss's slope in each entry of the covariance, times that entry's smooth part.
    """
    pull = (np.log(kernel.rates) - _PRIOR_LOG_RATE) / _PRIOR_LOG_RATE_STD
    spread = product.sum(axis=1) @ x**2 - np.sum((product @ x) * x, axis=0)
    return float(pull @ pull / 2), -2 * kernel.rates**2 * spread + pull / _PRIOR_LOG_RATE_STD


def inverse_from_factor(lower: Array) -> Array:
    triangle = linalg.lapack.dpotri(lower, lower=True)[0]
    return triangle + np.tril(triangle, -1).T


def _solve(factor: Array, columns: Array, transpose: str = "N") -> Array:
    return linalg.solve_triangular(factor, columns, transpose, lower=True, check_finite=False)
