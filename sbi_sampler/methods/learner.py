"""What the rounds ask of a method."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.regression.vector_model import VectorModel
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.schedule import Schedule, usual_schedule
from sbi_sampler.methods.summaries.scores import Summariser
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.design import hypercube_with_rows
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Plan
from sbi_sampler.simulation.table import Attempts, Simulations

BLURRED = "the model's own error still widens the posterior"


@dataclass(frozen=True)
class Learned:
    """A likelihood for the observation. It is plain data, so that a run can resume from it.

    `memory` is whatever the learner wants back in the next round's `Focus`.
    `expected_loss` is the loss that fresh simulations should have, and `is_covered` says that
    enough lie within the posterior.
    It gives an evidence if it is `normalised_for` the "data" or the "summaries", and `log_error` is
    then the error of its logarithm. `vector_model` is set if it is the declared likelihood of that
    model of the whole vector. A method may bring its own `evidence`, and `figures` to report.
    One that chooses among several kinds of likelihood names this one's `form`.
    """

    likelihood: Likelihood
    memory: Any = None
    expected_loss: float = 0.0
    validation_loss: float | None = None
    held_mismatch: Array | float = 0.0  # of each simulation, already in `likelihood`
    normalised_for: str | None = None
    log_error: float = 0.0
    vector_model: VectorModel | None = None
    is_covered: bool = True
    evidence: Evidence | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    form: str = ""


class Learner(ABC):
    """It never runs a simulation, and carries nothing from one fit to the next but `memory`."""

    wants_only_scores = False

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        is_fixed = settings.compression == "fixed"
        self.summariser = Summariser(problem, is_fixed=is_fixed, scores_only=self.wants_only_scores)
        self.schedule = self.choose_schedule()

    def choose_schedule(self) -> Schedule:
        return usual_schedule(self.problem, self.summariser.reserve)

    def plan(self, round_number: int, focus: Focus | None, campaign: Campaign) -> Plan[None]:
        """The batches, such as derivatives, that it needs before this round's random points."""
        spare = self.schedule.least if round_number == 0 else 0
        yield from self.summariser.plan(round_number, focus, campaign, spare)

    def first_points(self, size: int, rng: np.random.Generator) -> Array:
        fast = np.array(self.problem.fast, int)
        return hypercube_with_rows(self.problem.prior, size, self.schedule.rows, fast, rng)

    @abstractmethod
    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned: ...

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        """At most 1 if what was `learned` predicts the `fresh` simulations."""
        summaries = learned.likelihood.summary(fresh.draws[:, 0])
        log_probs = learned.likelihood.density.log_prob(summaries, fresh.theta)
        return excess_loss(log_probs, learned.expected_loss)

    def doubt(
        self,
        learned: Learned,
        data: Simulations,
        attempts: Attempts,
        posterior: Array,
        rng: np.random.Generator,
    ) -> tuple[str, Array]:
        """Any reason of its own to go on from this `posterior`, and points that may settle it."""
        return "", data.theta[:0]

    def parents_of_twins(self, learned: Learned, data: Simulations) -> Array:
        """Points whose close neighbours it wants simulated."""
        return data.theta[:0]


def fitting_error(summaries: int, parameters: int, rows: int) -> float:
    """The error that all the members share: each fitted number adds 1 / rows to its square."""
    return float(np.sqrt(summaries * (summaries + 3 * parameters + 4) / rows))


def excess_loss(log_probs: Array, expected_loss: float) -> float:
    """How much worse than expected the log-densities of fresh simulations are, against chance."""
    losses = -log_probs.clip(-expected_loss - 50)
    allowance = 0.2 + 4 * losses.std() / np.sqrt(len(losses))
    return float(max(losses.mean() - expected_loss, 0) / allowance)
