"""The joint MAP, with projected joint highest-density (PJ-HPD) intervals (Joachimi et al. 2021).

An interval is the shadow that a region of highest joint density casts on one column, with the
region grown until the shadow holds 68.3% of that column's marginal posterior. So it is where the
column's profile, the highest density at each of its values, stands above some level.
"""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import BatchFunction

ONE_SIGMA = 0.6827
_EDGES = np.r_[0.003, 0.015, np.linspace(0.05, 0.95, 16), 0.985, 0.997]  # as marginal quantiles
_GENERATIONS, _BROOD = 60, 800
_LEVELS = 1000


def sampled_intervals(table: Array, log_posterior: Array) -> Array:
    """From equally weighted rows alone. With many parameters only a few rows decide them."""
    return _Profiles(table, log_posterior).intervals()


def searched_intervals(
    table: Array,
    log_posterior: Array,
    peak: Array,
    evaluate: BatchFunction,
    derive: BatchFunction,
    rng: np.random.Generator,
) -> Array:
    """Climb to each profile, which rows seldom come near, by breeding the best points in its bins.

    `table` holds the parameters and then the columns that `derive` gives for them. `evaluate` is
    the log-posterior at any parameters, and `peak` is a guess at its maximum.
    """
    profiles, size = _Profiles(table, log_posterior), len(peak)
    samples = table[:, :size]
    low, high = samples.min(axis=0), samples.max(axis=0)

    def offer(theta: Array) -> None:
        theta = theta.clip(low, high)
        profiles.add(np.column_stack([theta, derive(theta)]), evaluate(theta))

    # A Gaussian's profiles lie along its lines of regression.
    scores = (table - table.mean(axis=0)) / table.std(axis=0)
    slopes = scores.T @ (samples - samples.mean(axis=0)) / len(table)
    offer(peak + (np.linspace(-3, 3, 25)[:, None, None] * slopes).reshape(-1, size))
    for _ in range(_GENERATIONS):
        parents, neighbours = (points[:, :size] for points in profiles.pairs(_BROOD, rng))
        leaps = np.subtract(*samples[rng.integers(len(samples), size=(2, _BROOD))])
        # Half move a few parameters alone, which is the only way along an edge of the prior.
        leaps[::2] *= rng.random(leaps[::2].shape) < 1.5 / size
        leaps[1::2] /= np.sqrt(size)
        along, across = rng.uniform(-0.5, 1, (_BROOD, 1)), 10 ** rng.uniform(-1.5, 0, (_BROOD, 1))
        offer(parents + along * (neighbours - parents) + across * leaps)
    return profiles.intervals()


class _Profiles:
    """The highest point that has been seen in each bin of each column."""

    def __init__(self, table: Array, log_posterior: Array) -> None:
        self._table, self._edges = table, np.quantile(table, _EDGES, axis=0).T
        self._heights = np.full((table.shape[1], len(_EDGES) + 1), -np.inf)
        self._points = np.zeros((*self._heights.shape, table.shape[1]))
        self.add(table, log_posterior)

    def add(self, points: Array, heights: Array) -> None:
        order = np.argsort(-heights)
        order = order[np.isfinite(heights[order])]
        for column, edges in enumerate(self._edges):
            bins, first = np.unique(
                np.searchsorted(edges, points[order, column]), return_index=True
            )
            is_higher = heights[order[first]] > self._heights[column, bins]
            bins, rows = bins[is_higher], order[first[is_higher]]
            self._heights[column, bins], self._points[column, bins] = heights[rows], points[rows]

    def pairs(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, each with one from a bin nearby or, for some, from anywhere."""
        points = self._points[np.isfinite(self._heights)]
        chosen, anywhere = rng.integers(len(points), size=(2, count))
        nearby = (chosen + rng.choice([-3, -2, -1, 1, 2, 3], count)).clip(0, len(points) - 1)
        return points[chosen], points[np.where(rng.random(count) < 0.3, anywhere, nearby)]

    def intervals(self) -> Array:
        """A row for each column: the lower end, the MAP and the upper end."""
        peak = self._points[0, self._heights[0].argmax()]
        grids = np.quantile(self._table, np.linspace(0, 1, _LEVELS + 1), axis=0).T
        ends = []
        for column, (grid, heights) in enumerate(zip(grids, self._heights, strict=True)):
            seen = np.isfinite(heights)
            profile = np.interp(grid, self._points[column, seen, column], heights[seen])
            ends.append(grid[_shadow(profile)])
        lower, upper = np.transpose(ends)
        return np.column_stack([np.minimum(lower, peak), peak, np.maximum(upper, peak)])


def _shadow(profile: Array) -> list[int]:
    """The ends of the interval on a grid of equal masses. A last leap, to a new mode, is cut."""
    order, span = np.argsort(-profile, kind="stable"), round(ONE_SIGMA * _LEVELS)
    left, right = np.minimum.accumulate(order), np.maximum.accumulate(order)
    last = np.argmax(right - left >= span)
    start = right[last] - span if order[last] == left[last] else left[last]
    return [start, start + span]
