"""What one round tells the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.model.model import Model


@dataclass(frozen=True)
class Focus:
    """Where the last round put the posterior, and the `memory` of the learner that found it.

    With no `model` every point counts alike, as in a fit that must favour no observation.
    """

    peak: Array
    model: Model | None = None
    best_log_likelihood: float = 0.0
    memory: Any = None

    def log_likelihood(self, theta: Array) -> Array:
        return self.model.of_data(theta) if self.model else np.zeros(len(theta))

    def remoteness(self, theta: Array) -> Array:
        return (self.best_log_likelihood - self.log_likelihood(theta)).clip(0, 1e12)


def remoteness(focus: Focus | None, theta: Array) -> Array:
    return focus.remoteness(theta) if focus else np.zeros(len(theta))
