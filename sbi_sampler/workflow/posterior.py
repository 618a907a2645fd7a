"""The result of a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import Target


@dataclass(frozen=True)
class Round:
    """`movement` is the change in log-likelihood across the posterior since the round before.

    `predicted` says whether that round's model predicted this round's simulations, and `covered`
    whether enough simulations lie within the posterior.
    """

    simulations: int
    movement: float
    still: bool
    predicted: bool
    covered: bool
    validation_loss: float | None

    @property
    def settled(self) -> bool:
        return self.still and self.predicted and self.covered

    def __str__(self) -> str:
        parts = [f"{self.simulations} simulations"]
        if math.isfinite(self.movement):
            parts.append(f"posterior moved {self.movement:.2f}")
            parts.append("predictions " + ("held" if self.predicted else "missed"))
        if self.validation_loss is not None:
            parts.append(f"validation loss {self.validation_loss:.2f}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Posterior:
    """Equally weighted, independent `samples`, with columns in the order of `names`."""

    target: Target
    samples: Array
    log_likelihood: Array
    peak: Array
    derived: Array
    derived_errors: Array
    rounds: Sequence[Round]
    failures: int
    can_simulate: bool = True

    @property
    def names(self) -> list[str]:
        return self.target.prior.names

    @property
    def simulations(self) -> int:
        return self.rounds[-1].simulations

    @property
    def converged(self) -> bool:
        return self.rounds[-1].settled

    @property
    def verdict(self) -> str:
        if self.converged:
            return f"Converged after {self.simulations} simulations."
        last = self.rounds[-1]
        if not last.covered:
            cause = "the simulations do not cover this posterior"
        elif not last.predicted:
            cause = "fresh simulations were mispredicted"
        else:
            cause = "the posterior was still moving"
        advice = f"Run again with simulations = {2 * self.simulations}; stored ones are reused."
        if not self.can_simulate:
            advice = "Run the simulator for this observation and prior."
        return f"NOT CONVERGED after {self.simulations} simulations: {cause}. {advice}"
