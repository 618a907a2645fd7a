"""Take the noise out of regression coefficients for a long vector.

A vector of many points moves with the parameters in few patterns, and those are often smooth. So
its coefficients are cut into blocks, by how fast they change with the parameters and along the
vector, and each block keeps only the patterns that stand above its noise.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import fft

from sbi_sampler.core.arrays import Array

_FIRST_BAND, _WIDEST_TABLE = 6, 64
_NOISE_POWER = 0.3  # a little above what pure noise gives
_MOST_TRIED = 8  # features, to find the table's shape


def shrunk(coefficients: Array, cuts: list[int], hints: Array) -> tuple[Array, float]:
    """Coefficients with unit noise, as (features, points), and how many free numbers are left.

    `cuts` part the features. The rows of `hints` are patterns that the signal may be made of.
    """
    size = coefficients.shape[1]
    bands = [_FIRST_BAND * 2**k for k in range(20) if _FIRST_BAND * 2**k < 0.75 * size]
    fits = [_by_blocks(coefficients, cuts, [])]
    for width, order in ((1, np.arange(size)), *_as_a_table(coefficients[:_MOST_TRIED])):
        waves = _waves(coefficients, width).reshape(-1, size)
        waves[:, order], freedom = _by_blocks(waves[:, order], cuts, bands)
        smooth = fft.idctn(waves.reshape(len(waves), -1, width), axes=(1, 2), norm="ortho")
        fits.append((smooth.reshape(-1, size), freedom))
    if len(hints):
        axes = np.linalg.qr(hints.T)[0]
        along = coefficients @ axes
        inside = _by_blocks(along, cuts, [band for band in bands if band < axes.shape[1]])
        outside = _by_blocks(coefficients - along @ axes.T, cuts, [])
        fits.append((inside[0] @ axes.T + outside[0], inside[1] + outside[1]))
    # Stein's unbiased estimate of each one's squared error.
    return min(fits, key=lambda fit: np.sum((coefficients - fit[0]) ** 2) + 2 * fit[1])


def _waves(rows: Array, width: int) -> Array:
    return fft.dctn(rows.reshape(len(rows), -1, width), axes=(1, 2), norm="ortho")


def _as_a_table(rows: Array) -> Iterator[tuple[int, Array]]:
    """A vector is often a flattened table, such as bins by angles.

    It gives the width that needs the fewest waves, and their order from the strongest.
    """
    size = rows.shape[1]
    widths = [width for width in range(2, min(size // 2, _WIDEST_TABLE) + 1) if size % width == 0]
    if powers := [np.log1p(_waves(rows, width) ** 2 / 4).mean(axis=0) for width in widths]:
        power = min(powers, key=np.sum)
        # Ordered by their noise, waves that hold nothing else would stand above it.
        strengths = (power.mean(axis=axis).clip(_NOISE_POWER) for axis in (1, 0))
        yield power.shape[1], np.argsort(-np.outer(*strengths), axis=None, kind="stable")


def _by_blocks(matrix: Array, row_cuts: list[int], column_cuts: list[int]) -> tuple[Array, float]:
    result, freedom = matrix.copy(), 0.0
    for rows, columns in itertools.product(_slices(row_cuts), _slices(column_cuts)):
        if (block := matrix[rows, columns]).size:
            result[rows, columns], numbers = _low_rank(block)
            freedom += numbers
    return result, freedom


def _slices(cuts: list[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise([0, *cuts, None])]


def _low_rank(block: Array) -> tuple[Array, float]:
    """Gavish and Donoho's (2017) shrinkage of singular values, and its degrees of freedom."""
    left, values, right = np.linalg.svd(block, full_matrices=False)
    short, long = sorted(block.shape)
    count = np.sum(values > np.sqrt(short) + np.sqrt(long) + 0.5)
    found, squares = values[:count], values**2
    kept = np.sqrt((found**2 - short - long) ** 2 - 4 * short * long) / found
    gaps = squares[:count, None] - squares[count:]
    freedom = np.sum(1 + (long - short + count - 1) * kept / found)
    freedom += 2 * np.sum((kept * found)[:, None] / gaps.clip(found[:, None]))
    return left[:, :count] * kept @ right[:count], float(freedom)
