"""Rank statistics, expected coverage and TARP (Lemos et al. 2023) of mock observations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from sbi_sampler.checks.check import LABELS, Check, best_constrained
from sbi_sampler.checks.many_posteriors import Draws
from sbi_sampler.core.arrays import Array

NAME = "calibration"

# A fault must be both beyond chance and large enough to matter.
_CHANCE = 0.002  # for each kind of fault
# The mocks' narrow prior hides about a third of a shift, or of an error in a width.
_MOST_SHIFT = 0.25
_MOST_WIDTH_FACTOR, _MOST_COMMON_WIDTH_FACTOR = 1.3, 1.09
_MOST_COVERAGE_ERROR, _MOST_TARP_ERROR = 0.2, 0.12
_LEAST_EFFECTIVE_DRAWS = 4.0


@dataclass(frozen=True)
class Calibration:
    """The posterior's share below the truth, which is uniform if the posterior is calibrated.

    `ranks` is that of each parameter, `combined` that of their best-constrained combinations,
    `coverage` that of higher density, and `tarp` that nearer to a random point. Rows with the same
    number in `groups` are noise draws of one simulation.
    """

    ranks: Array
    combined: Array
    coverage: Array
    tarp: Array
    groups: Array
    effective_draws: float

    @classmethod
    def of(
        cls, draws: Draws, references: Array, groups: Array, rng: np.random.Generator
    ) -> Calibration:
        """`references` are draws from the prior, for TARP."""
        chosen = references[rng.integers(len(references), size=len(groups))]
        distances = np.sum(((draws.points - chosen[:, None]) / references.std(axis=0)) ** 2, -1)
        centred = draws.points - np.einsum("od,odk->ok", draws.weights, draws.points)[:, None]
        rows = np.vstack(centred * np.sqrt(draws.weights)[..., None])
        combinations = draws.points @ best_constrained(rows.T @ rows)
        values = np.dstack([draws.points, combinations, -draws.log_density, distances])
        below = np.einsum("od,odk->ok", draws.weights, values < values[:, :1])
        ranks = below + draws.weights[:, :1] * rng.random(below.shape)
        own, combined = np.split(ranks[:, :-2], [draws.points.shape[2]], axis=1)
        return cls(own, combined, ranks[:, -2], ranks[:, -1], groups, draws.effective_size)

    @property
    def scores(self) -> Array:
        """How many posterior sigmas the truth lies above the median."""
        return special.ndtri(self.ranks.clip(1e-3, 1 - 1e-3))

    @property
    def shifts(self) -> Array:
        return -self.scores.mean(axis=0)

    @property
    def widths(self) -> Array:
        """Each posterior width over the right one."""
        return 1 / self.scores.std(axis=0)

    def independent_count(self, ranks: Array) -> float:
        """As many independent observations would give the sampling error that `ranks` have."""
        return float(min(1 / 12 / self._error(ranks[:, None], 1 / 12)[0] ** 2, len(ranks)))

    def band(self, ranks: Array, levels: Array, probability: float = 0.95) -> Array:
        """Limits on the share of `ranks` below each of `levels`, under calibration."""
        count = round(self.independent_count(ranks))
        return np.array(stats.binom.interval(probability, count, levels)) / count

    def check(self, names: Sequence[str]) -> Check:
        if self.effective_draws < _LEAST_EFFECTIVE_DRAWS:
            return Check(NAME, None, "the mock observations' posteriors were too hard to sample")
        widened = replace(self, ranks=np.hstack([self.ranks, self.combined]))
        labels = [*names, *LABELS[: self.combined.shape[1]]]
        if faults := [*self._faults(names), *widened._faults(labels)]:
            return Check(NAME, False, f"on held-out simulations {faults[0]}")
        return Check(
            NAME,
            True,
            f"the 68% region held {np.mean(self.coverage < 0.68):.0%} of {len(self.groups)} "
            f"held-out truths, and no parameter was shifted by over {abs(self.shifts).max():.2f} "
            "sigma",
        )

    def _faults(self, names: Sequence[str]) -> Iterator[str]:
        scores, shifts = self.scores, self.shifts
        each, once = stats.norm.isf(_CHANCE / 2 / len(names)), stats.norm.isf(_CHANCE / 2)
        excess = abs(shifts) / np.maximum(each * self._error(scores, 1.0), _MOST_SHIFT)
        if excess[worst := int(excess.argmax())] > 1:
            yield f"{names[worst]} is shifted by {shifts[worst]:+.2f} sigma"

        squares = (scores - scores.mean(axis=0)) ** 2
        for labels, values, sigmas, most in (
            (["the posterior"], squares.mean(1, keepdims=True), once, _MOST_COMMON_WIDTH_FACTOR),
            (names, squares, each, _MOST_WIDTH_FACTOR),
        ):
            variances = values.mean(axis=0).clip(1e-12)
            errors = self._error(values / variances, 2 * len(labels) / len(names))
            excess = abs(np.log(variances)) / np.maximum(sigmas * errors, 2 * np.log(most))
            if excess[worst := int(excess.argmax())] > 1:
                width = variances[worst] ** -0.5
                fault = "wide" if width > 1 else "narrow"
                yield f"{labels[worst]} is {abs(width - 1):.0%} too {fault}"

        covered = self.coverage[:, None] < 0.68
        error = self._error(covered, 0.68 * 0.32)[0]
        if abs(covered.mean() - 0.68) > max(once * error, _MOST_COVERAGE_ERROR):
            yield f"the 68% region holds {covered.mean():.0%} of the truths"
        departure = stats.kstest(self.tarp, "uniform").statistic
        by_chance = stats.kstwo.isf(_CHANCE, round(self.independent_count(self.tarp)))
        if departure > max(by_chance, _MOST_TARP_ERROR):
            yield f"TARP's coverage is off by {departure:.0%}"

    def _error(self, values: Array, least_variance: float) -> Array:
        """The error of each column's mean. Draws of one simulation are not independent."""
        simulation = np.unique(self.groups, return_inverse=True)[1]
        sums = np.zeros((simulation.max() + 1, values.shape[1]))
        np.add.at(sums, simulation, values - values.mean(axis=0))
        return np.sqrt(np.maximum(np.sum(sums**2, axis=0), least_variance * len(values))) / len(
            values
        )
