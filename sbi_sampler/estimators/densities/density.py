"""What every method learns: a density of summaries, given the parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor

type Summary = Callable[[Array], Array]


class Density(Protocol):
    def log_prob(self, summaries: Array, theta: Tensor) -> Tensor:
        """Up to a function of `summaries`, which has one row, or a row for each of `theta`."""


@runtime_checkable
class HasMembers(Protocol):
    def member_log_probs(self, summaries: Array, theta: Array) -> Array:
        """As `log_prob`, with a row for each member of an ensemble."""


@runtime_checkable
class DrawsDirectly(Protocol):
    def draw(self, summaries: Array, size: int, rng: np.random.Generator) -> Array | None:
        """Independent rows from prior x density for one observation, or None to leave it to SMC."""


@dataclass(frozen=True)
class Likelihood:
    """A density at the `observed` summaries. `offset` completes its normalisation there."""

    summary: Summary
    density: Density
    observed: Array
    offset: float = 0.0

    def __call__(self, theta: Tensor) -> Tensor:
        return self.density.log_prob(self.observed[None], theta) + self.offset

    def at(self, observation: Array) -> Likelihood:
        """For another observation, up to a constant."""
        return replace(self, observed=self.summary(observation), offset=0.0)
