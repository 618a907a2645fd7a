"""The mean model: a Gaussian process with many outputs and one kernel.

Each output is a linear function plus a smooth remainder. The outputs are rotated so that the
remainder falls into a few of them, and each then gets its own signal-to-noise ratio. Sharing the
kernel makes a prediction of all outputs cost about as much as one. Past a few hundred points the
remainder is expanded about a subset, so time and memory grow linearly with the number of points.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.storage.archive import unsaved
from sbi_sampler.estimators.regression.kernel import Kernel, Tuner

_MOST_CENTRES = {False: 800, True: 400}  # by whether the outputs are noisy
_MOST_TUNING_POINTS = {False: 450, True: 600}
_TUNING_OUTPUTS = {False: 8, True: 3}
_TUNED_WITH_THESE = 20  # parameters. More need more of both, up to twice the points.
_SIGNAL_TO_NOISE_GRID = np.exp(np.arange(-12.0, 30.0, 0.25))
_LEAST_GROWTH = 1e-3
_PREDICTION_CHUNK = 256  # keeps the kernel matrix in cache


@dataclass(frozen=True)
class GaussianProcess:
    """`held_out_residuals` are each point's error when it is left out of the fit.

    `noise_residuals` are the same less the model's own error, so they scatter as the noise does.
    With `bends`, it is a process in the `bent` coordinates.
    """

    kernel: Kernel
    origin: Array
    centres: Array
    coefficients: Array
    linear_coefficients: Array
    bends: Array | None = None
    held_out_residuals: Array = unsaved()
    noise_residuals: Array = unsaved()
    nonlinear_axes: Array = unsaved()

    def __call__(self, x: Tensor) -> Tensor:
        xp, x, count = namespace_of(x), self.local(x), max(x.shape[0], 1)
        size = _PREDICTION_CHUNK if xp is np else count
        smooth = [
            self.kernel(x[start : start + size], self.centres) @ self.coefficients
            for start in range(0, count, size)
        ]
        intercept, slopes = self.linear_coefficients[0], self.linear_coefficients[1:]
        return xp.concatenate(smooth, 0) + (x @ slopes + intercept)

    def local(self, x: Tensor) -> Tensor:
        """The coordinates that the kernel sees."""
        return bent(x, self.bends) - self.origin

    def times(self, matrix: Array) -> GaussianProcess:
        """The process whose outputs are these, multiplied by `matrix`."""
        smooth, linear = self.coefficients @ matrix, self.linear_coefficients @ matrix
        return GaussianProcess(self.kernel, self.origin, self.centres, smooth, linear, self.bends)


def bent(x: Tensor, bends: Array | None) -> Tensor:
    """ln(1 + b x) / b for each bend b that is not zero, and a line where that would fail."""
    if bends is None:
        return x
    xp, growth = namespace_of(x), 1 + bends * x
    logs = xp.log(xp.maximum(growth, _LEAST_GROWTH)) + xp.minimum(growth / _LEAST_GROWTH - 1, 0.0)
    return xp.where(bends > 0, logs / np.where(bends > 0, bends, 1.0), x)


def fit_gaussian_process(
    x: Array,
    y: Array,
    remoteness: Array,
    *,
    noisy: bool,
    start: Kernel | None = None,
    expect_zero: bool = False,
    runs: Array | None = None,
    may_crease: bool = False,
) -> GaussianProcess:
    """Tune a kernel and fit `y`, whose columns have comparable units.

    `remoteness` is each point's drop in log-likelihood from the peak. With `expect_zero`, `y` is a
    departure from a trusted prediction, so its linear part is kept only as far as data demand.
    Rows that share a number in `runs` are held out together.
    """
    kernel = tuned_kernel(x, y, remoteness, noisy=noisy, start=start, may_crease=may_crease)
    return condition(kernel, x, y, remoteness, noisy=noisy, expect_zero=expect_zero, runs=runs)


def tuned_kernel(
    x: Array,
    y: Array,
    remoteness: Array,
    *,
    noisy: bool,
    start: Kernel | None = None,
    may_crease: bool = False,
) -> Kernel:
    initial = Kernel.initial(x, remoteness, noisy=noisy)
    rough = condition(start or initial, x, y, remoteness, noisy=noisy)
    growth = max(x.shape[1] / _TUNED_WITH_THESE, 1.0)
    rows = representatives(remoteness, round(_MOST_TUNING_POINTS[noisy] * min(growth, 2.0)))
    targets = y[rows] @ rough.nonlinear_axes[:, : round(_TUNING_OUTPUTS[noisy] * growth)]
    tuner, starts = Tuner(x[rows] - rough.origin, targets, remoteness[rows]), [start or initial]
    if len(rows) <= 300:  # cheap enough to guard against a poor local optimum
        starts.append(Kernel(initial.rates / tuner.widths, initial.nugget, 1e-6 / tuner.reach**2))
    kernel = tuner.best(starts)
    return tuner.with_a_crease(kernel) if may_crease else kernel


@dataclass(frozen=True)
class Expansion:
    """Orthonormal columns, under the weights, for a line and for what a kernel adds to it.

    The `linear` ones start with the constant. The `smooth` ones fall in `power`, the kernel's own
    variance along each.
    """

    linear: Array
    smooth: Array
    power: Array
    root_weights: Array
    _blank: GaussianProcess
    _to_linear: Array
    _overlap: Array
    _to_features: Array
    _to_smooth: Array

    @classmethod
    def about(cls, kernel: Kernel, x: Array, remoteness: Array, most_centres: int) -> Expansion:
        weights = kernel.weights(remoteness)
        root, origin = np.sqrt(weights)[:, None], np.average(x, axis=0, weights=weights)
        x = x - origin
        centres = x[representatives(remoteness, most_centres)]
        slopes, scales, axes = np.linalg.svd(x * root, False)
        level = np.sqrt(weights.sum())
        linear = np.c_[root / level, slopes]
        to_linear = linalg.block_diag(1 / level, axes.T / scales.clip(1e-12 * level))
        to_features = _inverse_root(kernel(centres, centres))[0]
        features = (kernel(x, centres) @ to_features) * root
        overlap = linear.T @ features
        features -= linear @ overlap
        to_smooth, power = _inverse_root(features.T @ features, 1e-13 * weights.sum())
        blank = GaussianProcess(kernel, origin, centres, np.empty(0), np.empty(0))
        maps = to_linear, overlap, to_features, to_smooth
        return cls(linear, features @ to_smooth, power, root, blank, *maps)

    @cached_property
    def basis(self) -> Array:
        return np.hstack([self.linear, self.smooth])

    def process(self, parts: Array) -> GaussianProcess:
        """The one whose outputs have these `parts` along the `basis`."""
        linear_part, smooth_part = np.split(parts, [self.linear.shape[1]])
        feature_part = self._to_smooth @ smooth_part
        return replace(
            self._blank,
            coefficients=self._to_features @ feature_part,
            linear_coefficients=self._to_linear @ (linear_part - self._overlap @ feature_part),
        )


def condition(
    kernel: Kernel,
    x: Array,
    y: Array,
    remoteness: Array,
    *,
    noisy: bool,
    expect_zero: bool = False,
    runs: Array | None = None,
) -> GaussianProcess:
    """Fit `y` with a given kernel."""
    expansion = Expansion.about(kernel, x, remoteness, _MOST_CENTRES[noisy])
    linear, smooth, power = expansion.linear, expansion.smooth, expansion.power
    y = y * (root := expansion.root_weights)
    linear_part, smooth_part = linear.T @ y, smooth.T @ y
    remainder = y - linear @ linear_part - smooth @ smooth_part
    spare = max(len(y) - linear.shape[1] - len(power), 0)
    relevance = np.sqrt(power / (power + kernel.nugget))[:, None] if noisy else 1.0
    axes = _principal_axes(smooth_part * relevance)
    linear_part, smooth_part, remainder = linear_part @ axes, smooth_part @ axes, remainder @ axes

    kept, noise = _shrinkage(smooth_part, power, np.sum(remainder**2, axis=0), spare)
    linear_kept = np.ones(y.shape[1])
    if expect_zero:  # James-Stein
        excess = np.mean(linear_part**2, axis=0) / noise.clip(1e-300)
        linear_kept = 1 - 1 / excess.clip(1)

    residuals = remainder + smooth @ (smooth_part * (1 - kept))
    residuals += linear @ (linear_part * (1 - linear_kept))
    bases = expansion.basis
    dropped = 1 - np.vstack([np.tile(linear_kept, (linear.shape[1], 1)), kept])
    freedom = (1 - np.sum(bases**2, axis=1, keepdims=True)).clip(0) + bases**2 @ dropped
    held_out = residuals / freedom.clip(1e-12)
    for rows in shared_rows(runs):
        held_out[rows] = _held_out_together(bases[rows], dropped, residuals[rows])

    return replace(
        expansion.process(np.vstack([linear_part * linear_kept, smooth_part * kept]) @ axes.T),
        held_out_residuals=(held_out / root) @ axes.T,
        noise_residuals=(residuals / np.sqrt(freedom.clip(1e-12)) / root) @ axes.T,
        nonlinear_axes=axes,
    )


def shared_rows(runs: Array | None) -> list[Array]:
    """The rows of each run that has several."""
    if runs is None:
        return []
    numbers, counts = np.unique(runs, return_counts=True)
    return [np.flatnonzero(runs == number) for number in numbers[counts > 1]]


def _held_out_together(bases: Array, dropped: Array, residuals: Array) -> Array:
    values, axes = np.linalg.eigh(np.eye(len(bases)) - bases @ bases.T)
    products = (bases[:, None] * bases).reshape(-1, bases.shape[1])
    freedom = (products @ dropped).T.reshape(-1, len(bases), len(bases))
    freedom += axes * values.clip(1e-12) @ axes.T
    return np.linalg.solve(freedom, residuals.T[..., None])[..., 0].T


def _shrinkage(parts: Array, power: Array, remainder: Array, spare: int) -> tuple[Array, Array]:
    """The share of each component to keep, and each output's noise variance, by evidence."""
    inflation = 1 + _SIGNAL_TO_NOISE_GRID[:, None] * power
    count = max(len(power) + spare, 1)
    noise = ((1 / inflation) @ parts**2 + remainder) / count
    loss = count * np.log(noise.clip(1e-300)) + np.log(inflation).sum(axis=1, keepdims=True)
    best = loss.argmin(axis=0)
    return 1 - 1 / inflation[best].T, noise[best, np.arange(len(best))]


def _inverse_root(matrix: Array, floor: float = 0.0) -> tuple[Array, Array]:
    """Columns that whiten a positive semi-definite matrix, and the eigenvalues they belong to."""
    values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    resolved = np.flatnonzero(values > max(1e-14 * values[-1], floor))[::-1]
    return vectors[:, resolved] / np.sqrt(values[resolved]), values[resolved]


def _principal_axes(rows: Array) -> Array:
    if not len(rows):
        return np.eye(rows.shape[1])
    return np.linalg.svd(rows, full_matrices=len(rows) < rows.shape[1])[2].T


def representatives(remoteness: Array, most: int) -> Array:
    """At most `most` rows, evenly spaced in rank of remoteness."""
    ranks = np.linspace(0, len(remoteness) - 1, min(most, len(remoteness))).round().astype(int)
    return np.argsort(remoteness, kind="stable")[ranks]
