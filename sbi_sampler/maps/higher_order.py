"""Statistics beyond two points, of smoothed convergence maps in units of their shape noise."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.maps.shear_maps import ShearMaps, convergence_noise
from sbi_sampler.maps.survey import Survey

COMBINATIONS = ("singles", "pairs", "all")

_MOST_SCALES, _MOST_LEVELS = 20, 100


class SmoothedMaps:
    """Signal-to-noise maps at several smoothing scales.

    Parameters
    ----------
    survey
        That of the maps.
    scales
        Standard deviations of Gaussian filters, in arcminutes.
    low, high
        The multipoles that are kept. Match them to the spectra's, or what these statistics seem to
        gain may only be two-point information from other scales.
    bins
        Which maps to make: "singles" for each bin, "pairs" for every two bins together, and "all"
        for all together. Bins are combined with inverse-variance weights.
    """

    def __init__(
        self,
        survey: Survey,
        scales: Sequence[float] | Array,
        low: float,
        high: float,
        bins: Sequence[str] = ("singles",),
    ) -> None:
        if not 1 <= len({*scales}) == len(scales) <= _MOST_SCALES:
            raise SbiError(f"Give from 1 to {_MOST_SCALES} smoothing scales, all different.")
        for name in bins:
            require_known(name, COMBINATIONS, "a way to combine bins")
        sizes = dict(zip(COMBINATIONS, (1, 2, survey.bins), strict=True))
        groups = (g for name in bins for g in combinations(range(survey.bins), sizes[name]))
        self.groups = list(dict.fromkeys(groups))
        if not self.groups:
            raise SbiError("`bins` selects no map.")
        members = np.array([np.isin(range(survey.bins), group) for group in self.groups])
        self._filters = [(float(scale), low, high) for scale in scales]
        self._weights = []
        for chosen in self._filters:
            weights = members / convergence_noise(survey, *chosen) ** 2
            self._weights.append((weights / np.sqrt(weights.sum(axis=1))[:, None]).astype("f4"))

    def __call__(self, maps: ShearMaps) -> Iterator[Array]:
        """For each scale, maps of shape (n_groups, n_pixels)."""
        for chosen, weights in zip(self._filters, self._weights, strict=True):
            yield weights @ maps.convergence(*chosen)


def third_moments(maps: Array, clip: float = np.inf) -> Array:
    """The mean over pixels of map i squared times map j, of shape (n_maps, n_maps).

    Values are first held within ±`clip`. Otherwise one rare peak of a nearby lognormal shell can
    outweigh the rest of the sky.
    """
    maps = maps.clip(-clip, clip)
    return (maps**2 @ maps.T).astype(float) / maps.shape[1]


def peak_counts(maps: Array, neighbours: Array, levels: Array) -> Array:
    """The pixels above all their neighbours, counted from each of `levels` to the next.

    The last count has no upper limit. A pixel on the footprint's edge is never a peak. The result
    has the shape (n_maps, n_levels).
    """
    counts = np.empty((len(maps), len(levels)))
    for row, values in zip(counts, maps, strict=True):
        peaks, padded = np.flatnonzero(values >= levels[0]), np.append(values, np.float32(np.inf))
        for beside in neighbours:
            peaks = peaks[values[peaks] > padded[beside[peaks]]]
        row[:] = np.histogram(values[peaks], np.append(levels, np.inf))[0]
    return counts


def l1_norm(maps: Array, levels: Array) -> Array:
    """The sum of absolute values below, between and above `levels`, over the number of pixels.

    The result has the shape (n_maps, n_levels + 1).
    """
    sums = []
    for values in maps:
        # Among so few levels, counting is several times faster than a search.
        interval = sum((values >= float(level)).view(np.uint8) for level in levels)
        sums.append(np.bincount(interval, abs(values), len(levels) + 1))
    return np.array(sums) / maps.shape[1]


def checked_levels(levels: Sequence[float] | Array) -> Array:
    levels = np.asarray(levels, dtype=float)
    if not (
        0 < levels.size <= _MOST_LEVELS and np.isfinite(levels).all() and all(np.diff(levels) > 0)
    ):
        raise SbiError(f"`levels` must be from 1 to {_MOST_LEVELS} finite numbers that rise.")
    return levels
