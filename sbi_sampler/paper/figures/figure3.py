"""Figure 3: how the width of a posterior depends on the distance from the fiducial point."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbi_sampler.core.arrays import Array
from sbi_sampler.paper.columns import OMEGA_M, S_8, SIGMA_8
from sbi_sampler.paper.figures.drawing import Experiment, Finding, label
from sbi_sampler.paper.mocks import MockSurvey
from sbi_sampler.paper.study import Study

_SMALL = 0.05  # the paper's measure of a change that does not matter


def experiment(study: Study, **options: Any) -> Experiment:
    survey = MockSurvey(study, **options)
    yield survey.costs()

    widths = survey.widths
    changes = {
        "the whole vector": widths.widening[1:],
        "the fiducial mock": widths.compressed[1:] / widths.compressed[0] - 1,
    }
    shifts = ((widths.mean - widths.truth[survey.quantity]) / widths.compressed)[1:]
    name = survey.quantity.partition("--")[2]
    lines = [
        f"{name}'s width against that for {what}: {change.min():+.1%} to {change.max():+.1%}, "
        f"median {np.median(change):+.1%}, and within {_SMALL:.0%} for "
        f"{np.sum(np.abs(change) < _SMALL)} of {len(change)} mocks"
        for what, change in changes.items()
    ]
    lines.append(
        f"{name}'s mean is within 2 sigma of the truth for {np.sum(np.abs(shifts) < 2)} of "
        f"{len(shifts)} mocks, and at most {np.abs(shifts).max():.2f} sigma from it"
    )
    numbers = {
        "simulations": survey.compressed.result.simulations,
        "verdict": survey.compressed.result.verdict,
        "verdict_of_whole_vector": survey.whole.result.verdict,
        "quantity": survey.quantity,
        "truth": {name: values.tolist() for name, values in widths.truth.items()},
        "mean": widths.mean.tolist(),
        "width": widths.compressed.tolist(),
        "width_from_whole_vector": widths.whole.tolist(),
        "worst": widths.worst,
    }
    picture = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, (what, change) in zip(picture.subplots(1, 2), changes.items(), strict=True):
        _draw(axes, survey, 100 * change)
        axes.set_title(f"Width of {label(survey.quantity)} against that for {what}")
    yield Finding(picture, numbers, lines)


def _draw(axes: Axes, survey: MockSurvey, percent: Array) -> None:
    plane, truth = survey.plane, survey.widths.truth
    x, y = truth[plane[0]], truth[plane[1]] if len(plane) > 1 else np.r_[0, percent]
    most = max(np.abs(percent).max(), 100 * _SMALL)
    style: dict[str, Any] = {"cmap": "RdBu_r", "edgecolors": "0.4", "linewidths": 0.4, "s": 130}
    dots = axes.scatter(x[1:], y[1:], c=percent, vmin=-most, vmax=most, zorder=2, **style)
    axes.figure.colorbar(dots, label="change (%)")
    axes.axvline(x[0], color="black", linestyle="--", linewidth=0.8, zorder=1)
    axes.axhline(y[0], color="black", linestyle="--", linewidth=0.8, zorder=1)
    axes.set_xlabel(label(plane[0]))
    axes.set_ylabel(label(plane[1]) if len(plane) > 1 else "change (%)")
    if plane == [OMEGA_M, SIGMA_8] and S_8 in truth:
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        density = np.linspace(0.8 * x.min(), 1.2 * x.max())
        for s_8 in np.linspace(truth[S_8].min(), truth[S_8].max(), 9)[1:-1]:
            axes.plot(density, s_8 / np.sqrt(density / 0.3), ":", color="0.6", zorder=1)
