"""The table of constraints: numbers rounded as a paper quotes them, and the table's LaTeX."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbi_sampler.report.best_fit import BestFit
from sbi_sampler.report.joint_intervals import ONE_SIGMA
from sbi_sampler.report.labels import latex_labels
from sbi_sampler.report.record import Chain, RunRecord

_PLAIN_PLACES = range(-3, 7)  # outside these decimal places, a power of ten is taken out


@dataclass(frozen=True)
class Quote:
    """Without `minus`, the error is `plus` on both sides. All are in units of 10**`exponent`."""

    value: str
    plus: str = ""
    minus: str = ""
    exponent: int = 0

    @property
    def latex(self) -> str:
        text = self.value
        if self.plus:
            text += rf"^{{+{self.plus}}}_{{-{self.minus}}}" if self.minus else rf" \pm {self.plus}"
        return rf"$({text}) \times 10^{{{self.exponent}}}$" if self.exponent else f"${text}$"


@dataclass(frozen=True)
class Row:
    """`narrowing` is the posterior's width over the prior's."""

    name: str
    label: str
    is_derived: bool
    mean: Quote
    median: Quote
    joint: Quote | None
    truth: Quote | None
    narrowing: float | None


def quote(width: float, value: float, *errors: float) -> Quote:
    """To the decimal place of the second digit of `width`."""
    places = 1 - math.floor(math.log10(float(f"{width:.2g}"))) if width > 0 else 3
    exponent = 0 if places in _PLAIN_PLACES else math.floor(math.log10(max(abs(value), width)))
    places += exponent
    numbers = (round(float(number) / 10.0**exponent, places) for number in (value, *errors))
    value_text, plus, minus, *_ = [*(f"{n:z.{max(places, 0)}f}" for n in numbers), "", ""]
    return Quote(value_text, plus, minus, exponent)


def constraint_rows(record: RunRecord, chain: Chain, best: BestFit | None) -> list[Row]:
    quantiles = np.quantile(chain.table, 0.5 + np.array([-0.5, 0, 0.5]) * ONE_SIGMA, axis=0).T
    rows = []
    for index, (name, label) in enumerate(zip(chain.names, latex_labels(chain.names), strict=True)):
        column = chain.table[:, index]
        width, has_peak = column.std(), best and np.isfinite(best.values[index]).all()
        rows.append(
            Row(
                name,
                label,
                is_derived=index >= chain.varied,
                mean=quote(width, column.mean(), width),
                median=_interval(width, *quantiles[index]),
                joint=_interval(width, *best.values[index]) if best and has_peak else None,
                truth=quote(width, record.truth[name]) if name in record.truth else None,
                narrowing=width / prior if (prior := record.prior_widths.get(name)) else None,
            )
        )
    return rows


def latex_table(rows: Sequence[Row]) -> str:
    """It needs no package."""
    header = r"Parameter & Mean $\pm$ s.d. & Median, 68\% & MAP, 68\% PJ-HPD \\"
    lines = [r"{\renewcommand{\arraystretch}{1.3}", r"\begin{tabular}{lccc}", r"\hline", header]
    for index, row in enumerate(rows):
        if index == 0 or row.is_derived != rows[index - 1].is_derived:
            lines.append(r"\hline")
        cells = (cell.latex if cell else "--" for cell in (row.mean, row.median, row.joint))
        lines.append(rf"${row.label}$ & {' & '.join(cells)} \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}}"])


def _interval(width: float, lower: float, centre: float, upper: float) -> Quote:
    return quote(width, centre, upper - centre, centre - lower)
