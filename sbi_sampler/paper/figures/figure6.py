"""Figure 6: the validation loss against simulations, in active rounds and in a hypercube."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.paper.comparison import divergence_by_chance, gaussian_divergence
from sbi_sampler.paper.figures.drawing import Experiment, Finding
from sbi_sampler.paper.runs import PAPERS_LONGEST_RUN, ActiveRun, Reanalysis, Run, budgets_for
from sbi_sampler.paper.simulations import Design, batch_size, hypercube
from sbi_sampler.paper.study import Study

_PAPERS_COUNTS = (12, 7, 5)
_REFERENCE_ROWS = 5000
_AXES = {"excess_loss": "validation loss over noise", "divergence": "KL divergence"}
_COLOURS = {"active": "C1", "batch": "C0"}


def experiment(
    study: Study,
    *,
    simulations: Sequence[int] | None,
    infer: Sequence[str] | None,
    nuisance: str,
    batch: int | None,
    sizes: int,
) -> Experiment:
    """The two modes validate on different points, so the posterior's own error is measured too."""
    subsets = study.columns.subsets(infer, _PAPERS_COUNTS)
    budgets = budgets_for(len(subsets), simulations)
    actives = [
        ActiveRun(study, budget, PAPERS_LONGEST_RUN, names, nuisance)
        for budget, names in zip(budgets, subsets, strict=True)
    ]
    longest = max(run.size for run in actives)
    size = batch_size(study, batch)
    if batch and batch < longest:
        raise SbiError(f"--batch must be at least the {longest:,} of the longest active run.")
    cube = hypercube(study, max(size, longest), longest)
    batches = [_batch_like(run, cube, sizes) for run in actives]
    yield [cost for run in [*actives, *batches] for cost in run.costs()]

    model, seed = actives[0].model, study.settings.seed
    reference = (model.whole or model).sample(size=_REFERENCE_ROWS, seed=seed)
    panels, lines = [], []
    for names, active, at_once in zip(subsets, actives, batches, strict=True):
        kept = [study.problem.prior.names.index(name) for name in names]
        runs = {"active": active, "batch": at_once}
        curves = {mode: _curve(run, reference, kept) for mode, run in runs.items()}
        chance = divergence_by_chance(active.result.stages[-1].samples[:, kept], reference)
        panels.append({"parameters": names, "divergence_by_chance": chance, **curves})
        lines += [f"{len(names)} parameters, {m}: {_in_words(c)}" for m, c in curves.items()]
    yield Finding(_picture(panels), {"panels": panels}, lines)


def _batch_like(active: ActiveRun, cube: Design, sizes: int) -> Reanalysis:
    """From the size of the first active round to the whole run, in even ratios."""
    schedule = active.study.schedule
    first = min(schedule.first, active.size // 4)
    first = max(first, schedule.least) + schedule.reserve
    totals = np.geomspace(active.size, min(first, active.size), sizes).round().astype(int)
    return Reanalysis(
        active.label.replace("active run", "hypercubes up to the active run", 1),
        replace(active.settings, mode="batch"),
        cube,
        totals=totals[::-1].tolist(),
    )


def _curve(run: Run, reference: Array, kept: list[int]) -> dict[str, Any]:
    stages = run.result.stages
    return {
        "simulations": [stage.simulations for stage in stages],
        "excess_loss": [stage.excess_loss for stage in stages],
        "divergence": [gaussian_divergence(s.samples[:, kept], reference[:, kept]) for s in stages],
        "verdict": run.result.verdict,
    }


def _in_words(curve: dict[str, Any]) -> str:
    changes = [
        f"{title} {curve[key][0]:.2f} to {curve[key][-1]:.2f}"
        for key, title in _AXES.items()
        if None not in curve[key]
    ]
    first, last = curve["simulations"][0], curve["simulations"][-1]
    return f"from {first:,} to {last:,} simulations, {', '.join(changes)}"


def _picture(panels: Sequence[dict[str, Any]]) -> Figure:
    """A method that trains no flows has no validation loss."""
    keys = [key for key in _AXES if None not in panels[0]["active"][key]]
    picture = Figure(figsize=(3.5 * len(panels), 2.7 * len(keys) + 0.4), layout="constrained")
    grid = picture.subplots(len(keys), len(panels), sharex="col", squeeze=False)
    for panel, column in zip(panels, grid.T, strict=True):
        for key, axes in zip(keys, column, strict=True):
            _draw(axes, panel, key)
        column[0].set_title(f"{len(panel['parameters'])} inferred")
        column[-1].set_xlabel("simulations")
    for key, axes in zip(keys, grid[:, 0], strict=True):
        axes.set_ylabel(_AXES[key])
    grid[-1, 0].legend(frameon=False)
    return picture


def _draw(axes: Axes, panel: dict[str, Any], key: str) -> None:
    for mode, colour in _COLOURS.items():
        curve = panel[mode]
        axes.plot(curve["simulations"], curve[key], "o-", color=colour, markersize=4, label=mode)
    if key == "divergence":
        axes.axhline(panel["divergence_by_chance"], color="0.5", linestyle=":", label="chance")
        axes.set_yscale("log")
    axes.locator_params(axis="x", nbins=4)
