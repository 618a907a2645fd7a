"""Were these points drawn from the prior? Nothing records where stored simulations came from."""

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array

_CHANCE = 3e-4
_POINTS_A_CELL, _MOST_CELLS, _MOST_LEADING = 10, 512, 3


def follows_standard_normal(points: Array, axes: Array) -> bool:
    """Counts in cells of equal probability, along each axis and each column of the rotation `axes`.

    The leading columns are also tested together, which reveals even a small clump.
    """
    plain, turned = special.ndtr(points), special.ndtr(points @ axes)
    leading = [turned[:, :count] for count in range(2, min(len(axes), _MOST_LEADING) + 1)]
    views = [*plain.T[:, :, None], *turned.T[:, :, None], *leading]
    return min(map(_uniformity, views)) * len(views) > _CHANCE


def _uniformity(unit: Array) -> float:
    """The least p-value of a coarse grid, which sees a slope, and a fine one, for a clump."""
    size, cells = unit.shape[1], min(len(unit) / _POINTS_A_CELL, _MOST_CELLS)
    p_values = []
    for bins in (3, max(int(cells ** (1 / max(size, 2))), 2)):
        counts = np.histogramdd(unit, bins, [(0, 1)] * size)[0]
        fullest = stats.binom.sf(counts.max() - 1, len(unit), 1 / counts.size) * counts.size
        p_values += [stats.chisquare(counts.ravel()).pvalue, fullest]
    return float(min(p_values))
