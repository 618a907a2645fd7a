"""What the rounds ask of a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.regression.vector_model import VectorModel
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.schedule import Schedule
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.table import Simulations


@dataclass(frozen=True)
class Focus:
    """Where the last round put the posterior."""

    peak: Array
    log_likelihood: BatchFunction
    best_log_likelihood: float

    @classmethod
    def everywhere(cls, centre: Array) -> Focus:
        """For an amortised model, which must favour no observation."""
        return cls(centre, lambda theta: np.zeros(len(theta)), 0.0)

    def remoteness(self, theta: Array) -> Array:
        return (self.best_log_likelihood - self.log_likelihood(theta)).clip(0, 1e12)


def remoteness(focus: Focus | None, theta: Array) -> Array:
    return focus.remoteness(theta) if focus else np.zeros(len(theta))


@dataclass(frozen=True)
class Learned:
    """A likelihood for the observation.

    `surprise` scores it on fresh simulations: at most 1 if its predictions hold.
    `model_variance` is the error of its mean near the peak, in units of the noise variance, if
    the likelihood does not already allow for it.

    It gives an evidence if it is `normalised_for` the "data" or the "summaries", and `log_error` is
    then the error of its logarithm. `vector_model` is set if it is the declared likelihood of that
    model of the whole vector. A method may bring its own `evidence`, and `figures` to report.
    """

    likelihood: Likelihood
    surprise: Callable[[Simulations], float]
    model_variance: float = 0.0
    validation_loss: float | None = None
    held_mismatch: Array | float = 0.0  # of each simulation, already in `likelihood`
    normalised_for: str | None = None
    log_error: float = 0.0
    vector_model: VectorModel | None = None
    evidence: Evidence | None = None
    figures: Mapping[str, float] = field(default_factory=dict)


class Learner(Protocol):
    schedule: Schedule

    def prepare(self, round_number: int, focus: Focus | None, campaign: Campaign) -> None:
        """Run any simulations that compression needs before this round's."""

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned: ...


def excess_loss(log_probs: Array, expected_loss: float) -> float:
    """How much worse than expected the log-densities of fresh simulations are, against chance."""
    losses = -log_probs.clip(-expected_loss - 50)
    allowance = 0.2 + 4 * losses.std() / np.sqrt(len(losses))
    return float(max(losses.mean() - expected_loss, 0) / allowance)
