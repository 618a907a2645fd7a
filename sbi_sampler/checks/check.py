"""The outcome of one test of a run."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array

LABELS = ("the best-constrained combination", "the second best-constrained combination")


@dataclass(frozen=True)
class Check:
    """`finding` gives the figures, the fault or, if `passed` is None, why the test did not run."""

    name: str
    passed: bool | None
    finding: str

    def __str__(self) -> str:
        outcome = {True: "passed", False: "FAILED", None: "not run"}[self.passed]
        return f"{outcome}: {self.finding}"


def best_constrained(covariance: Array) -> Array:
    """Columns that give them, from a posterior `covariance` in units of the prior's widths."""
    return np.linalg.eigh(covariance)[1][:, : min(len(LABELS), len(covariance) - 1)]
