"""Figure 8: inferring fewer parameters while all of them vary."""

from collections.abc import Sequence

from getdist import MCSamples, chains
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbi_sampler.core.errors import SbiError
from sbi_sampler.paper.comparison import differences, in_words
from sbi_sampler.paper.figures.drawing import Experiment, Finding, label, prior_ranges
from sbi_sampler.paper.runs import ActiveRun, Result, budgets_for
from sbi_sampler.paper.study import Study

_PAPERS_COUNTS = (7, 6, 5)
_MOST_SHOWN = 8
_TITLES = {"truncate": "truncated", "harden": "hardened"}


def experiment(
    study: Study,
    *,
    quantity: str | None,
    simulations: Sequence[int] | None,
    show: Sequence[str] | None,
    infer: Sequence[str] | None,
    nuisance: Sequence[str],
) -> Experiment:
    columns = study.columns
    subsets = columns.subsets(infer, _PAPERS_COUNTS)
    subsets = [names for names in subsets if len(names) < len(columns.prior)]
    if not subsets:
        raise SbiError("This figure needs a subset that leaves some varied parameter out.")
    quantity = columns.quantity(quantity)
    smallest = min(subsets, key=len)[:_MOST_SHOWN]
    shown = columns.named(show or [*smallest, quantity])
    first, *budgets = budgets_for(1 + len(subsets), simulations)
    whole, plans = ActiveRun(study, first), list(zip(budgets, subsets, strict=True))
    by_way = {
        way: [ActiveRun(study, budget, names=names, nuisance=way) for budget, names in plans]
        for way in nuisance
    }
    runs = [whole, *(run for row in by_way.values() for run in row)]
    yield [cost for run in runs for cost in run.costs()]

    full, entries, lines = whole.result, [], []
    rows, count = len(by_way), len(shown)
    picture = Figure(figsize=(max(1.9 * count, 6), 1.9 * rows + 0.8), layout="constrained")
    grid = picture.subplots(rows, count, sharex="col", squeeze=False)
    for (way, runs), row in zip(by_way.items(), grid, strict=True):
        panels = dict(zip(shown, row, strict=True))
        _draw(study, panels, full, f"all {len(study.problem.prior)} inferred", "-")
        for names, run in zip(subsets, runs, strict=True):
            compared = list(dict.fromkeys([*names, quantity]))
            found = differences(run.result.table, full.table, compared)
            entries.append(
                {
                    "parameters": names,
                    "nuisance": way,
                    "simulations": run.result.simulations,
                    "verdict": run.result.verdict,
                    "against_all": found,
                }
            )
            lines.append(f"{len(names)}, {_TITLES[way]}: {in_words(found, quantity)}")
            _draw(study, panels, run.result, f"{len(names)} inferred", "--")
        row[0].set_ylabel(_TITLES[way])
    for name, column in zip(shown, grid.T, strict=True):
        column[-1].set_xlabel(label(name), fontsize=13)
        for axes in column:
            _finish(study, axes, name)
    handles, legends = grid[0, 0].get_legend_handles_labels()
    picture.legend(handles, legends, loc="outside upper center", ncols=4, frameon=False)
    numbers = {"simulations": full.simulations, "verdict": full.verdict, "subsets": entries}
    yield Finding(picture, numbers, lines)


def _draw(study: Study, panels: dict[str, Axes], result: Result, legend: str, style: str) -> None:
    chains.print_load_details, ranges = False, prior_ranges(study)
    for name, axes in panels.items():
        limits = {"x": ranges[name]} if name in ranges else {}
        samples = MCSamples(samples=result.table[name][:, None], names=["x"], ranges=limits)
        density = samples.get1DDensity("x").normalize()
        axes.plot(density.x, density.P, style, label=legend)


def _finish(study: Study, axes: Axes, name: str) -> None:
    axes.set(yticks=[], ylim=(0, None))
    axes.locator_params(axis="x", nbins=3)
    if study.settings.blind:
        axes.set_xticks([])
    elif name in study.truth:
        axes.axvline(study.truth[name], color="black", linewidth=0.8)
