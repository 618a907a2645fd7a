"""How many independent samples a weighted or autocorrelated chain is worth."""

import numpy as np
from scipy import fft

from sbi_sampler.core.arrays import Array


def autocorrelation_time(values: Array, weights: Array) -> float:
    """Of a weighted mean, in rows. Pairs of lags are summed while positive (Geyer 1992)."""
    terms = weights * (values - np.average(values, weights=weights))
    length = fft.next_fast_len(2 * len(terms))
    covariances = fft.irfft(abs(fft.rfft(terms, length)) ** 2, length)[: len(terms) // 2 * 2]
    pairs = covariances.reshape(-1, 2).sum(axis=1) / covariances[0]
    return float(max(2 * pairs[np.logical_and.accumulate(pairs > 0)].sum() - 1, 1))
