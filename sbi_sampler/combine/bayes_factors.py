"""Bayes factors and model probabilities, from evidences of the same thing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import generator
from sbi_sampler.sampling.evidence import Evidence

_DRAWS = 20_000


@dataclass(frozen=True)
class Comparison:
    """The evidences of n runs, and their probabilities. Logarithms are natural.

    Attributes
    ----------
    labels
        A name for each run.
    evidences
        An `Evidence` for each run, all of the same data or summaries and in one normalisation.
    prior_odds
        The runs' prior weights, of shape (n,).
    log_z, log_z_errors
        Each run's ln Z and its standard error, of shape (n,).
    log_bayes_factor, log_bayes_factor_error
        ln Z of the first run less that of the second, and its standard error.
    probabilities, probability_errors
        Each run's posterior probability, of shape (n,) and with a sum of one, and its standard
        deviation under the errors of ln Z.
    notes
        What was done to make the evidences comparable.
    doubts
        Reasons not to trust the result.
    trusted
        Whether there are no doubts.
    """

    labels: Sequence[str]
    evidences: Sequence[Evidence]
    prior_odds: Array
    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()

    @property
    def log_z(self) -> Array:
        return np.array([evidence.log_z for evidence in self.evidences])

    @property
    def log_z_errors(self) -> Array:
        return np.array([evidence.log_z_error for evidence in self.evidences])

    @property
    def log_bayes_factor(self) -> float:
        """Of the first run over the second."""
        return float(self.log_z[0] - self.log_z[1])

    @property
    def log_bayes_factor_error(self) -> float:
        return float(np.hypot(*self.log_z_errors[:2]))

    @property
    def probabilities(self) -> Array:
        return special.softmax(self.log_z + np.log(self.prior_odds))

    @property
    def probability_errors(self) -> Array:
        errors = generator(0, "odds").normal(0, self.log_z_errors, (_DRAWS, len(self.labels)))
        return special.softmax(self.log_z + np.log(self.prior_odds) + errors, axis=1).std(axis=0)

    @property
    def trusted(self) -> bool:
        return not self.doubts

    def __str__(self) -> str:
        probabilities = zip(self.probabilities, self.probability_errors, strict=True)
        columns = [
            ["run", *self.labels],
            ["ln Z", *(f"{e.log_z:.2f} +/- {e.log_z_error:.2f}" for e in self.evidences)],
            ["<ln L>", *(f"{e.mean_log_like:.2f}" for e in self.evidences)],
            ["D_KL", *(f"{e.kl_divergence:.2f}" for e in self.evidences)],
            ["prior", *(f"{share:.3g}" for share in self.prior_odds / self.prior_odds.sum())],
            ["probability", *(f"{value:.3g} +/- {error:.2g}" for value, error in probabilities)],
        ]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        table = ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]
        factors = map(self._against_first, range(1, len(self.labels)))
        doubts = (f"NOT TRUSTED: {doubt}" for doubt in self.doubts)
        return "\n".join([*table, *factors, *self.notes, *doubts])

    def _against_first(self, other: int) -> str:
        value = self.log_z[0] - self.log_z[other]
        error = np.hypot(self.log_z_errors[0], self.log_z_errors[other])
        odds = f"{np.exp(abs(value)):.3g}" if abs(value) < 700 else f"exp({abs(value):.0f})"
        return (
            f"ln B = {value:.2f} +/- {error:.2f} for {self.labels[0]} over {self.labels[other]}: "
            f"the {self.evidences[0].of} favour {self.labels[0 if value >= 0 else other]} by {odds}"
        )
