"""The shape of each point's noise, once its centre and scale are taken out.

It is a smooth log-density on a grid, so it may be skewed, heavy-tailed, bounded or have several
peaks. Points whose residuals look alike share one, which then costs almost no simulations.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special, stats
from scipy.cluster import hierarchy

from sbi_sampler.core.arrays import Array, Tensor, namespace_of

# Even steps in arcsinh, so that the grid is fine at the centre and reaches far outliers.
_REACH, _CELLS = 10.0, 1000
_STEP = 2 * _REACH / _CELLS
_POSITIONS = np.linspace(-_REACH, _REACH, _CELLS + 1)
_GRID = np.sinh(_POSITIONS)
_LOG_WIDTHS = np.log(np.cosh(_POSITIONS) * _STEP)
_STIFFNESSES = 10.0 ** np.arange(10, 2, -1.5)
_MOST_GROUPS = 8
_QUANTILES = np.array([0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99])
_COST_OF_A_NUMBER = 4.0  # nats. Points are correlated, so their residuals count for less.


@dataclass(frozen=True)
class Shapes:
    """`log_densities` has a row for each group of points, and `groups` says which is whose."""

    log_densities: Array
    groups: Array

    def log_prob(self, residuals: Tensor) -> Tensor:
        return self._look_up(residuals, self.log_densities)[0]

    def pulls(self, residuals: Array) -> list[Array]:
        """Each residual's own estimate of the error in the centre, and in the scale's logarithm.

        They are scores over their information, so an outlier pulls as little as it should.
        """
        slopes = -np.gradient(self.log_densities, _STEP, axis=1) / np.cosh(_POSITIONS)
        scores = np.array([slopes, slopes * _GRID - 1])
        chances = special.softmax(self.log_densities + _LOG_WIDTHS, axis=1)
        scores -= np.sum(scores * chances, axis=2, keepdims=True)
        scores /= np.sum(scores**2 * chances, axis=2, keepdims=True)
        return self._look_up(residuals, *scores)

    def _look_up(self, residuals: Tensor, *tables: Array) -> list[Tensor]:
        xp = namespace_of(residuals)
        place = xp.clip((xp.arcsinh(residuals) + _REACH) / _STEP, 0.0, _CELLS - 1e-6)
        cell = xp.astype(place, np.int64)
        share, cell = place - xp.astype(cell, np.float64), cell + self.groups * (_CELLS + 1)
        return [
            xp.take(flat, cell, axis=0) + share * xp.take(np.diff(flat), cell, axis=0)
            for flat in map(np.ravel, tables)
        ]


def fit_shapes(residuals: Array) -> Shapes:
    """Columns have about unit scale. They are split into groups for as long as that fits better."""
    count, size = residuals.shape
    cells = np.rint(np.arcsinh(residuals).clip(-_REACH, _REACH) / _STEP + _CELLS / 2).astype(int)
    cells += np.arange(size) * (_CELLS + 1)
    counts = np.bincount(cells.ravel(), minlength=size * (_CELLS + 1)).reshape(size, -1)

    def attempt(groups: Array) -> tuple[float, Shapes]:
        fits = [_fit_density(counts[groups == g].sum(axis=0)) for g in range(groups.max() + 1)]
        # Choosing a point's group gains a little by chance.
        merit = sum(merit for merit, _ in fits) - 1.5 * size * np.log(len(fits))
        return merit, Shapes(np.array([table for _, table in fits]), groups)

    best = attempt(np.zeros(size, np.int64))
    if size > 1:
        edges = np.searchsorted(np.cumsum(counts.sum(axis=0)), _QUANTILES * count * size)
        shares = np.cumsum(counts, axis=1)[:, edges] / count
        tree = hierarchy.ward(np.arcsin(np.sqrt(shares)))
        for number in range(2, min(_MOST_GROUPS, size) + 1):
            groups = hierarchy.fcluster(tree, number, "maxclust").astype(np.int64) - 1
            if (tried := attempt(groups))[0] <= best[0]:
                break
            best = tried
    return best[1]


def _fit_density(counts: Array) -> tuple[float, Array]:
    """The simplest that fits: a Gaussian, or a curve whose stiffness the counts decide."""
    total, used = counts.sum(), np.flatnonzero(counts)
    mean = counts @ _GRID / total
    sigma = max(np.sqrt(counts @ (_GRID - mean) ** 2 / total), _STEP)
    gaussian = stats.norm.logpdf(_GRID, mean, sigma)
    best = float(counts @ gaussian), gaussian

    inner = slice(max(used[0] - 3, 0), used[-1] + 4)
    seen = counts[inner]
    levels = np.log(np.convolve(seen, np.ones(7) / 7, "same") + 0.1)
    for stiffness in _STIFFNESSES:
        levels, freedom = _smoothed(seen, levels, stiffness)
        table = _with_tails(levels, inner) - np.log(total) - _LOG_WIDTHS
        merit = float(counts @ table) - _COST_OF_A_NUMBER * max(freedom - 2, 1.0)
        best = max(best, (merit, table), key=lambda fit: fit[0])
    return best


def _smoothed(counts: Array, levels: Array, stiffness: float) -> tuple[Array, float]:
    """Poisson regression with a penalty on third differences, and its degrees of freedom."""
    size, taps = len(counts), np.array([-1.0, 3.0, -3.0, 1.0])
    bands = np.zeros((4, size))
    for first, second in zip(*np.triu_indices(4), strict=True):
        bands[second - first, first : size - 3 + first] += stiffness * taps[first] * taps[second]
    for _ in range(30):
        expected = np.exp(levels) + 1e-9
        matrix = np.vstack([bands[0] * (1 + 1e-14) + expected, bands[1:]])
        target = linalg.solveh_banded(matrix, expected * (levels - 1) + counts, lower=True)
        change = (target - levels) / max(np.max(target - levels) / 2, 1.0)
        levels = levels + change
        if np.abs(change) @ expected < 1e-3 * counts.sum():
            break
    # Each cell's weight in its own fit, for a smoother of this order (Silverman 1984).
    freedom = np.sum(np.minimum((np.exp(levels) / stiffness) ** (1 / 6) / 3, np.exp(levels)))
    return levels, float(freedom)


def _with_tails(levels: Array, inner: slice) -> Array:
    """Past the residuals that were seen it falls as a power, at least as fast as a Cauchy."""
    table, span = np.empty(_CELLS + 1), min(5, len(levels) - 1)
    table[inner] = levels
    left, right = (
        min((end - within) / span, -_STEP)
        for end, within in ((levels[0], levels[span]), (levels[-1], levels[-1 - span]))
    )
    table[: inner.start] = levels[0] + left * np.arange(inner.start, 0, -1)
    beyond = table[inner.start + len(levels) :]
    beyond[:] = levels[-1] + right * np.arange(1, len(beyond) + 1)
    return table
