"""The table of simulations that every method learns from."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from scipy import spatial

from sbi_sampler.core.arrays import Array

PROBE, DESIGN, MATCHED, LEADS, TWINS = "probe", "design", "matched", "leads", "twins"
VERIFY, AHEAD = "verify", "ahead"

FARTHEST_TESTED, _LEAST_TESTED = 3.0, 12
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Simulations:
    """Successful simulations, one a row. A vector that the simulator lacks has no columns.

    Rows that share one run of the slow modules share its index.
    """

    indices: Array
    theta: Array
    theory: Array
    draws: Array
    derived: Array
    other_terms: Array
    mismatch: Array
    purpose: Array

    @property
    def is_random(self) -> Array:
        """Those that a round drew, and that were not placed for some other purpose."""
        return self.purpose == DESIGN

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: Array | slice) -> Simulations:
        return Simulations(*(getattr(self, field.name)[rows] for field in fields(self)))


class Attempts(NamedTuple):
    """Where the model was tried, and whether it worked."""

    theta: Array
    worked: Array
    purpose: Array


def nearest_other(theta: Array, chosen: Array, typical: Array) -> Array:
    """For each `chosen` row, the nearest of the others, in units of the spread of `typical`."""
    x, others = theta / typical.std(axis=0).clip(1e-300), np.flatnonzero(~chosen)
    return others[spatial.distance.cdist(x[chosen], x[others]).argmin(axis=1)]


def nearest_rows(remoteness: Array, parameters: int) -> Array:
    """The simulations that stand for the posterior when a model's error is measured."""
    return np.argsort(remoteness)[: max(parameters, len(remoteness) // 5)]


def error_at_posterior(errors: Array, depths: Array, parameters: int) -> float:
    """The scatter of `errors` among the better half of some points, `depths` below the best fit.

    A hypercube has few points near the posterior, so its nearest stand in. An error of the mean
    counts in proportion to the residual, so theirs are scaled down to the posterior's.
    """
    reaches = (depths / (parameters + 4)).clip(1)
    count = max(np.sum(reaches < FARTHEST_TESTED), _LEAST_TESTED)
    tested = np.argsort(depths)[: min(count, (len(depths) + 1) // 2)]
    return float(np.std(errors[tested] / np.sqrt(reaches[tested])))


def corrections(data: Simulations) -> Array:
    return data.other_terms + data.mismatch


def varies(values: Array, log_likelihoods: Array) -> bool:
    """Whether `values` differ by more than the rounding of the likelihoods that they came from."""
    nearest = values[np.argmax(log_likelihoods)]
    allowed = _NEGLIGIBLE + 1e-4 * (log_likelihoods.max() - log_likelihoods)
    return bool((np.abs(values - nearest) > allowed).any())
