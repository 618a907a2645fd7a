"""Figure 4: the worst mock of Figure 3, before and after recompression at the MAP."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbi_sampler.core.arrays import Array
from sbi_sampler.paper.comparison import differences
from sbi_sampler.paper.figures.drawing import Experiment, Finding, corner
from sbi_sampler.paper.mocks import MockSurvey
from sbi_sampler.paper.runs import Mock, Reanalysis, Scores
from sbi_sampler.paper.simulations import Linearisation
from sbi_sampler.paper.study import Study
from sbi_sampler.sampling.peak import find_peak


def experiment(study: Study, *, recompressions: int, **options: Any) -> Experiment:
    survey = MockSurvey(study, **options)

    def compressed_at(where: str, point: Callable[[], Array]) -> Reanalysis:
        home = study.home("derivatives", where, survey.identity)
        return Reanalysis(
            f"model of the scores at {where}",
            replace(study.settings, mode="batch"),
            survey.batch,
            scores=Scores(Linearisation(study, f"derivatives at {where}", home, point)),
            mock=Mock(survey.name, lambda: survey.vector(survey.worst)),
        )

    peaks: list[Array] = []  # each run is compressed at the one that is found before it
    at_truth = compressed_at("the truth", lambda: survey.mocks.rows[survey.worst][0])
    again = [compressed_at(f"MAP {n + 1}", lambda: peaks[-1]) for n in range(recompressions)]
    yield [*survey.costs(), *(cost for run in [*again, at_truth] for cost in run.costs())]

    names, reference = survey.names, at_truth.result
    rows, peak = _first_posterior(survey)
    peaks.append(peak)
    for run in again:
        peaks.append(run.result.peak)
    marked = [survey.mocks.rows[survey.worst][0], study.problem.compression.fiducial, *peaks]
    first, whole, points = survey.columns_at(
        [rows, survey.posterior(survey.whole, survey.worst), np.array(marked)]
    )
    tables = {"compressed at the fiducial point": first}
    tables |= {f"compressed at MAP {n}": run.result.table for n, run in enumerate(again, 1)}
    found = {
        legend: differences(table, reference.table, names)
        for legend, table in (tables | {"the whole vector": whole}).items()
    }
    truth = {name: float(points[name][0]) for name in names}
    picture = corner(study, {"compressed at the truth": reference.table, **tables}, names, truth)
    _mark(picture, [points[name] for name in names])
    numbers = {
        "truth": truth,
        "maps": {name: points[name][2:].tolist() for name in names},
        "against_compression_at_the_truth": found,
        "verdicts": {run.label: run.result.verdict for run in [*again, at_truth]},
    }
    where = ", ".join(f"{name.partition('--')[2]} = {v:.4g}" for name, v in truth.items())
    lines = [f"the worst mock is at {where}. Against compression there, the width is:"]
    lines += [
        f"  {legend}: {columns[survey.quantity]['width_ratio'] - 1:+.1%}"
        for legend, columns in found.items()
    ]
    yield Finding(picture, numbers, lines)


def _first_posterior(survey: MockSurvey) -> tuple[Array, Array]:
    """The worst mock's rows and their MAP, with the scores at the fiducial point.

    They are drawn anew, as the mock was chosen for the width of the old ones.
    """
    run = survey.compressed
    observed = run.observed(survey.vector(survey.worst))
    rows = run.model.sample(observed, survey.study.settings.samples, seed=survey.mocks.size)
    target = run.model.at(observed).target
    return rows, find_peak(target, rows, target.log_likelihood(rows))


def _mark(picture: Figure, columns: list[Array]) -> None:
    """The fiducial point is a cross, and each MAP a triangle in its posterior's colour."""
    for axes in picture.axes:
        place = axes.get_subplotspec()
        if place and (row := place.rowspan.start) > (column := place.colspan.start):
            x, y = columns[column], columns[row]
            axes.plot(x[1], y[1], "x", color="black", zorder=10)
            colours = [f"C{number}" for number in range(1, len(x) - 1)]
            axes.scatter(x[2:], y[2:], c=colours, marker="^", edgecolors="black", zorder=10)
