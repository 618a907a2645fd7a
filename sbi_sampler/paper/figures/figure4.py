"""Figure 4: the worst mock of Figure 3, before and after recompression at the MAP."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbi_sampler.core.arrays import Array
from sbi_sampler.paper.columns import Table
from sbi_sampler.paper.comparison import differences
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.figures.drawing import Finding, corner
from sbi_sampler.paper.mocks import MockSurvey
from sbi_sampler.paper.runs import Mock, Reanalysis, Scores
from sbi_sampler.paper.simulations import Linearisation
from sbi_sampler.paper.study import Study
from sbi_sampler.sampling.peak import find_peak


class Recompression:
    def __init__(self, study: Study, *, recompressions: int, **options: Any) -> None:
        self._study, self._survey = study, MockSurvey(study, **options)
        self._at_truth = self._compressed_at("the truth", lambda: self._truth)
        self._again = [self._compressed_at("MAP 1", lambda: self._first[1])]
        for number in range(2, recompressions + 1):
            peak = functools.partial(lambda run: run.result.peak, self._again[-1])
            self._again.append(self._compressed_at(f"MAP {number}", peak))

    def costs(self) -> list[Cost]:
        runs = [*self._again, self._at_truth]
        return [*self._survey.costs(), *(cost for run in runs for cost in run.costs())]

    def carry_out(self) -> Finding:
        survey, names = self._survey, self._survey.names
        reference, again = self._at_truth.result, [run.result for run in self._again]
        peaks = [self._first[1], *(result.peak for result in again)]
        fiducial = self._study.problem.compression.fiducial
        first, whole, points = survey.columns_at(
            [
                self._first[0],
                survey.posterior(survey.whole, self._number),
                np.array([self._truth, fiducial, *peaks]),
            ]
        )
        tables = {"compressed at the fiducial point": first}
        tables |= {f"compressed at MAP {n}": result.table for n, result in enumerate(again, 1)}
        found = {
            legend: differences(table, reference.table, names)
            for legend, table in (tables | {"the whole vector": whole}).items()
        }
        truth = {name: float(points[name][0]) for name in names}
        picture = corner(
            self._study, {"compressed at the truth": reference.table, **tables}, names, truth
        )
        self._mark(picture, points)
        numbers = {
            "truth": truth,
            "maps": {name: points[name][2:].tolist() for name in names},
            "against_compression_at_the_truth": found,
            "verdicts": {run.label: run.result.verdict for run in [*self._again, self._at_truth]},
        }
        where = ", ".join(f"{name.partition('--')[2]} = {v:.4g}" for name, v in truth.items())
        lines = [f"the worst mock is at {where}. Against compression there, the width is:"]
        lines += [
            f"  {legend}: {columns[survey.quantity]['width_ratio'] - 1:+.1%}"
            for legend, columns in found.items()
        ]
        return Finding(picture, numbers, lines)

    @property
    def _number(self) -> int:
        return int(self._survey.widths.mocks[self._survey.widths.worst])

    @property
    def _truth(self) -> Array:
        return self._survey.mocks.rows.theta[self._number]

    @functools.cached_property
    def _first(self) -> tuple[Array, Array]:
        """The posterior and its MAP, with the scores at the fiducial point.

        Its rows are drawn anew, as the mock was chosen for the width of the old ones.
        """
        run, settings = self._survey.compressed, self._study.settings
        observed = run.observed(self._survey.vector(self._number))
        rows = run.model.sample(observed, settings.samples, seed=self._survey.mocks.size)
        target = run.model.at(observed).target
        return rows, find_peak(target, rows, target.log_likelihood(rows))

    def _compressed_at(self, where: str, point: Callable[[], Array]) -> Reanalysis:
        study, survey = self._study, self._survey
        home = study.home("derivatives", where, survey.identity)
        return Reanalysis(
            f"model of the scores at {where}",
            replace(study.settings, mode="batch"),
            survey.batch,
            scores=Scores(Linearisation(study, f"derivatives at {where}", home, point)),
            mock=Mock(survey.name, lambda: survey.vector(self._number)),
        )

    def _mark(self, picture: Figure, points: Table) -> None:
        """The fiducial point is a cross, and each MAP a triangle in its posterior's colour."""
        columns = [points[name] for name in self._survey.names]
        for axes in picture.axes:
            place = axes.get_subplotspec()
            if place and (row := place.rowspan.start) > (column := place.colspan.start):
                x, y = columns[column], columns[row]
                axes.plot(x[1], y[1], "x", color="black", zorder=10)
                colours = [f"C{number}" for number in range(1, len(x) - 1)]
                axes.scatter(x[2:], y[2:], c=colours, marker="^", edgecolors="black", zorder=10)
