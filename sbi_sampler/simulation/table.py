"""The table of simulations that every method learns from."""

from dataclasses import dataclass, fields

import numpy as np

from sbi_sampler.core.arrays import Array

PROBE, DESIGN, MATCHED = "probe", "design", "matched"


_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Simulations:
    """Successful simulations, one a row. A vector that the simulator lacks has no columns.

    `is_random` marks those that a round drew, as against those placed for a probe or a derivative.
    """

    indices: Array
    theta: Array
    theory: Array
    draws: Array
    derived: Array
    other_terms: Array
    mismatch: Array
    is_random: Array

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: Array | slice) -> Simulations:
        return Simulations(*(getattr(self, field.name)[rows] for field in fields(self)))


def nearest_rows(remoteness: Array, parameters: int) -> Array:
    """The simulations that stand for the posterior when a model's error is measured."""
    return np.argsort(remoteness)[: max(parameters, len(remoteness) // 5)]


def corrections(data: Simulations) -> Array:
    return data.other_terms + data.mismatch


def varies(values: Array, log_likelihoods: Array) -> bool:
    """Whether `values` differ by more than the rounding of the likelihoods that they came from."""
    nearest = values[np.argmax(log_likelihoods)]
    allowed = _NEGLIGIBLE + 1e-4 * (log_likelihoods.max() - log_likelihoods)
    return bool((np.abs(values - nearest) > allowed).any())
