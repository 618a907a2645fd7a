"""The quadrature of nested sampling, from the contours at which points were born and died."""

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array


class Quadrature:
    """`log_likelihood` ascends. `excluded` further prior draws had zero likelihood."""

    def __init__(self, log_likelihood: Array, birth: Array, family: Array, excluded: int) -> None:
        self._family = family
        born = np.searchsorted(np.sort(birth), log_likelihood)
        self._live = born - np.arange(len(born))
        first_counts = self._live[0] + 1.0 + np.arange(excluded)
        self._support_variance = float(np.sum(first_counts**-2))

        shrinkage = np.append(1 / self._live[:-1], np.inf)  # the last point takes what is left
        log_before = -np.sum(1 / first_counts) - np.append(0, np.cumsum(shrinkage[:-1]))
        log_masses = log_likelihood + log_before + np.log(-np.expm1(-shrinkage))
        self.log_z = float(special.logsumexp(log_masses))
        self.log_weights = log_masses - self.log_z
        self._enclosed = np.exp(log_likelihood + log_before - shrinkage - self.log_z)

    @property
    def log_z_error(self) -> float:
        return float(np.sqrt(self.variance(np.ones(len(self._live))) + self._support_variance))

    def variance(self, values: Array) -> float:
        """Of the weighted sum of `values`: the larger of two estimates.

        With perfect mixing each step in log-volume scatters by 1 / live points. The scatter between
        families (Chan & Lai 2013) is noisier, but also sees slow chains and drift between modes.
        """
        terms = np.exp(self.log_weights) * values
        later = terms.sum() - np.cumsum(terms)
        ideal = np.sum(((later - self._enclosed * values) / self._live) ** 2)
        totals = np.bincount(self._family, terms)
        return float(max(ideal, len(totals) * totals.var()))
