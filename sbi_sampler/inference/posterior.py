"""The result of a run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.checks.check import Check
from sbi_sampler.checks.exact_check import ExactCheck
from sbi_sampler.checks.goodness_of_fit import GoodnessOfFit
from sbi_sampler.checks.reweighting import Reweighted
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import Target
from sbi_sampler.model.model import Model
from sbi_sampler.sampling.evidence import Evidence

_MENDABLE = ("convergence", "calibration", "exact")


@dataclass(frozen=True)
class Round:
    """`movement` is the change in log-likelihood across the posterior since the round before.

    `predicted` says whether that round's model predicted this round's simulations, and `covered`
    whether enough simulations lie within the posterior. `samples` are some of the posterior's.
    `doubt` is any other reason to carry on.
    """

    simulations: int
    movement: float
    still: bool
    predicted: bool
    covered: bool
    validation_loss: float | None
    samples: Array
    simulating_seconds: float
    learning_seconds: float
    doubt: str = ""

    @property
    def fault(self) -> str | None:
        if not self.covered:
            return "the simulations do not cover this posterior"
        if not self.predicted:
            return "fresh simulations were mispredicted"
        return (self.doubt or None) if self.still else "the posterior was still moving"

    @property
    def agrees(self) -> bool:
        """With the round before, whatever `doubt` is left."""
        return self.still and self.predicted and self.covered

    @property
    def settled(self) -> bool:
        return self.fault is None

    def __str__(self) -> str:
        parts = [f"{self.simulations} simulations"]
        if math.isfinite(self.movement):
            parts.append(f"posterior moved {self.movement:.2f}")
            parts.append("predictions " + ("held" if self.predicted else "missed"))
        if self.still and self.predicted and self.fault:
            parts.append(f"but {self.fault}")
        if self.validation_loss is not None:
            parts.append(f"validation loss {self.validation_loss:.2f}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Diagnostics:
    """`checks` are of convergence, calibration, fit and exactness. The rest are their figures.

    `disagreement` is the scatter, over the posterior, of a member's log-likelihood about the
    ensemble's.
    """

    checks: Sequence[Check]
    calibration: Calibration | None
    fit: GoodnessOfFit | None
    exact: ExactCheck | None
    disagreement: float | None

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.passed is False]

    @property
    def want_simulations(self) -> bool:
        """Whether more could mend every check that has failed."""
        return bool(self.failed) and all(check.name in _MENDABLE for check in self.failed)


@dataclass(frozen=True)
class Posterior:
    """What a run found, for d parameters.

    Attributes
    ----------
    samples
        Independent, equally weighted rows of shape (samples, d), with columns as in `names`.
    log_likelihood
        The learned ln L of each row.
    peak
        The posterior's highest point, of shape (d,).
    derived, derived_errors
        A pipeline's extra outputs for each row, and each one's error over its posterior width.
    trusted, verdict
        Whether every check passed, and a sentence that says so. `diagnostics` has the figures.
    evidence
        ln Z and its error, or None if the method learns no normalised likelihood.
    verified
        With `verify`, the draws that the real simulator has reweighted, and the exact ln Z.
    model
        The learned likelihood, to evaluate, sample or save.
    simulations, failures, rounds
        How many were spent, how many of those failed, and each round's progress.
    figures, closing_seconds
        The method's own measures, and the time spent after the last round.
    """

    model: Model
    samples: Array
    log_likelihood: Array
    peak: Array
    derived: Array
    derived_errors: Array
    rounds: Sequence[Round]
    failures: int
    diagnostics: Diagnostics
    figures: Mapping[str, float]
    closing_seconds: float
    can_simulate: bool = True
    verified: Reweighted | None = None

    @property
    def target(self) -> Target:
        return self.model.target

    @property
    def evidence(self) -> Evidence | None:
        return self.model.evidence

    @property
    def names(self) -> list[str]:
        return self.model.prior.names

    @property
    def simulations(self) -> int:
        return self.rounds[-1].simulations

    @property
    def converged(self) -> bool:
        return bool(self.diagnostics.checks[0].passed)

    @property
    def trusted(self) -> bool:
        return not self.diagnostics.failed

    @property
    def verdict(self) -> str:
        spent, failed = f"after {self.simulations} simulations", self.diagnostics.failed
        if not failed:
            others = self.diagnostics.checks[1:]
            passed = ", ".join(check.name for check in others if check.passed)
            not_run = ", ".join(check.name for check in others if not check.passed)
            notes = f" Checks passed: {passed}." * bool(passed)
            return f"Converged {spent}.{notes}" + f" Not run: {not_run}." * bool(not_run)
        names = {check.name for check in failed}
        if "losses" in names:
            advice = "Mend that, and run the same command again."
        elif "support" in names:
            advice = "Give that likelihood's run more simulations, or run both in one pipeline."
        elif self.converged and "fit" in names:
            advice = "Look for a systematic in the data, or a fault in the model or its priors."
        elif self.model.origin.method == "linear":
            advice = "A line may not be enough: try method = nle on the same simulations."
        elif self.can_simulate:
            advice = f"Run again with simulations = {2 * self.simulations}; stored ones are reused."
        else:
            advice = "Run the simulator for this observation and prior."
        label = "NOT TRUSTED" if self.converged else "NOT CONVERGED"
        return f"{label} {spent}: {'; '.join(check.finding for check in failed)}. {advice}"
