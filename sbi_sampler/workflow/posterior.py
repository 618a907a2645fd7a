"""The result of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import Target


@dataclass(frozen=True)
class Round:
    """`movement` is the change in log-likelihood across the posterior since the round before.

    `surprise` is at most 1 if that round's model predicted this round's simulations.
    """

    simulations: int
    movement: float
    surprise: float
    validation_loss: float | None
    settled: bool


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
        moving = self.rounds[-1].surprise <= 1
        cause = (
            "the posterior was still moving" if moving else "fresh simulations were mispredicted"
        )
        return (
            f"NOT CONVERGED after {self.simulations} simulations: {cause}. Run again with "
            f"simulations = {2 * self.simulations}; the stored ones are reused."
        )
