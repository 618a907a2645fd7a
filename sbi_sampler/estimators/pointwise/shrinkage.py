"""Take the noise out of regression coefficients for a long vector.

A vector of many points moves with the parameters in few patterns, and those are often smooth. So
its coefficients are cut into blocks, by how fast they change with the parameters and along the
vector, and each block keeps only the patterns that stand above its noise.
"""

import itertools

import numpy as np
from scipy import fft

from sbi_sampler.core.arrays import Array

_FIRST_BAND = 6


def shrunk(coefficients: Array, cuts: list[int], hints: Array) -> tuple[Array, float]:
    """Coefficients with unit noise, as (features, points), and how many free numbers are left.

    `cuts` part the features. The rows of `hints` are patterns that the signal may be made of.
    """
    size, waves = coefficients.shape[1], fft.dct(coefficients, norm="ortho")
    bands = [_FIRST_BAND * 2**k for k in range(20) if _FIRST_BAND * 2**k < 0.75 * size]
    fits = [_by_blocks(coefficients, cuts, [])]
    smooth, freedom = _by_blocks(waves, cuts, bands)
    fits.append((fft.idct(smooth, norm="ortho"), freedom))
    if len(hints):
        axes = np.linalg.qr(hints.T)[0]
        along = coefficients @ axes
        inside = _by_blocks(along, cuts, [band for band in bands if band < axes.shape[1]])
        outside = _by_blocks(coefficients - along @ axes.T, cuts, [])
        fits.append((inside[0] @ axes.T + outside[0], inside[1] + outside[1]))
    # Stein's unbiased estimate of each one's squared error.
    return min(fits, key=lambda fit: np.sum((coefficients - fit[0]) ** 2) + 2 * fit[1])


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
