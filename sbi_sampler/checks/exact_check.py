"""The learned likelihood against the pipeline's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from sbi_sampler.checks.check import LABELS, Check
from sbi_sampler.core.arrays import Array
from sbi_sampler.sampling.tempering import effective_size

NAME = "exact"

LEAST_POINTS, _LEAST_FOR_A_LINE = 8, 4
# The share of samples that reweighting keeps. A shift of 0.4 sigma would leave 0.85.
_LEAST_SHARE = 0.87
_CHANCE = 0.002
_LEAST_SHARE_WITH_MOMENTS = 0.2
_MOST_SHIFT, _MOST_WIDTH_FACTOR = 0.35, 1.18


@dataclass(frozen=True)
class ExactCheck:
    """`learned` and `true` are log-likelihoods at fresh points within the posterior.

    A method that has not used the whole noise-free vectors is also held against the posterior that
    they give: `shifts` are in its sigmas, and `widths` are ratios to its own. They are of each
    parameter, and then of its best-constrained combinations. `roughness` is the scatter of the
    pipeline's own ln L between close neighbours.
    """

    learned: Array
    true: Array
    shifts: Array | None = None
    widths: Array | None = None
    roughness: float = 0.0

    @property
    def effective_share(self) -> float | None:
        """The effective sample size after reweighting to the true likelihood, over the size."""
        if len(self.true) < LEAST_POINTS:
            return None
        weights = special.softmax((self.true - self.learned).clip(-1e30, 1e30))
        return float(effective_size(weights) / len(weights))

    def check(self, names: Sequence[str]) -> Check:
        findings: list[tuple[bool, str]] = []
        names = [*names, *LABELS]
        if self.shifts is not None and self.widths is not None:
            moved, changed = int(abs(self.shifts).argmax()), int(abs(np.log(self.widths)).argmax())
            shift, width = self.shifts[moved], self.widths[changed]
            findings += [
                (
                    abs(shift) < _MOST_SHIFT,
                    f"the largest shift from the whole vector's posterior is {shift:+.2f} sigma "
                    f"({names[moved]})",
                ),
                (
                    abs(np.log(width)) < np.log(_MOST_WIDTH_FACTOR),
                    f"the largest error in a width is {width - 1:+.0%} ({names[changed]})",
                ),
            ]
        if self.roughness and len(self.true) >= LEAST_POINTS:
            findings.append(self._beside_roughness())
        elif (share := self.effective_share) is not None:
            least = _LEAST_SHARE_WITH_MOMENTS if findings else _LEAST_SHARE
            text = f"reweighting {len(self.true)} fresh points to the pipeline's likelihood"
            findings.append((share > least, f"{text} keeps {share:.0%} of them"))
        findings += self._tilt()
        if not findings:
            return Check(NAME, None, "too few fresh simulations lie within the posterior")
        if faults := [text for passed, text in findings if not passed]:
            return Check(NAME, False, faults[0])
        return Check(NAME, True, ", and ".join(text for _, text in findings))

    def _tilt(self) -> list[tuple[bool, str]]:
        """A wrong width scales ln L, which a few points show far better than their weights do."""
        usable = np.isfinite(self.true - self.learned)
        if self.widths is not None or usable.sum() < _LEAST_FOR_A_LINE or not np.ptp(self.learned):
            return []
        line = stats.linregress(self.learned[usable], self.true[usable])
        error, by_chance = abs(line.slope - 1), stats.t.isf(_CHANCE / 2, usable.sum() - 2)
        if error < max(by_chance * line.stderr, 1 - _MOST_WIDTH_FACTOR**-2):
            return []
        return [(False, f"the pipeline's ln L falls {line.slope:.2f} times as fast as the model's")]

    def _beside_roughness(self) -> tuple[bool, str]:
        """Jitter on scales far below the posterior's averages out, so only an excess counts."""
        scatter, freedom = np.std(self.true - self.learned, ddof=1), len(self.true) - 1
        by_chance = self.roughness**2 * stats.chi2.isf(_CHANCE, freedom) / freedom
        text = (
            f"ln L at {len(self.true)} fresh points scatters by {scatter:.2f} about the model, and "
            f"the pipeline's own roughness is {self.roughness:.2f}"
        )
        return bool(scatter**2 < by_chance - np.log(_LEAST_SHARE)), text
