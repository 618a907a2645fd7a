"""Figure 8: inferring fewer parameters while all of them vary."""

from collections.abc import Sequence

from getdist import MCSamples, chains
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbi_sampler.core.errors import SbiError
from sbi_sampler.paper.comparison import differences, in_words
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.figures.drawing import Finding, label, prior_ranges
from sbi_sampler.paper.runs import ActiveRun, Result, budgets_for
from sbi_sampler.paper.study import Study

_PAPERS_COUNTS = (7, 6, 5)
_MOST_SHOWN = 8
_TITLES = {"truncate": "truncated", "harden": "hardened"}


class FewerParameters:
    def __init__(
        self,
        study: Study,
        *,
        quantity: str | None,
        simulations: Sequence[int] | None,
        show: Sequence[str] | None,
        infer: Sequence[str] | None,
        nuisance: Sequence[str],
    ) -> None:
        columns, self._study = study.columns, study
        subsets = columns.subsets(infer, _PAPERS_COUNTS)
        self._subsets = [names for names in subsets if len(names) < len(columns.prior)]
        if not self._subsets:
            raise SbiError("This figure needs a subset that leaves some varied parameter out.")
        self._quantity = columns.quantity(quantity)
        smallest = min(self._subsets, key=len)[:_MOST_SHOWN]
        self._shown = columns.named(show or [*smallest, self._quantity])
        first, *budgets = budgets_for(1 + len(self._subsets), simulations)
        self._full, plans = ActiveRun(study, first), list(zip(budgets, self._subsets, strict=True))
        self._runs = {
            way: [ActiveRun(study, budget, names=names, nuisance=way) for budget, names in plans]
            for way in nuisance
        }

    def costs(self) -> list[Cost]:
        runs = [self._full, *(run for row in self._runs.values() for run in row)]
        return [cost for run in runs for cost in run.costs()]

    def carry_out(self) -> Finding:
        full, entries, lines = self._full.result, [], []
        rows, count = len(self._runs), len(self._shown)
        picture = Figure(figsize=(max(1.9 * count, 6), 1.9 * rows + 0.8), layout="constrained")
        grid = picture.subplots(rows, count, sharex="col", squeeze=False)
        for (way, runs), row in zip(self._runs.items(), grid, strict=True):
            self._draw(row, full, f"all {len(self._study.problem.prior)} inferred", "-")
            for names, run in zip(self._subsets, runs, strict=True):
                compared = list(dict.fromkeys([*names, self._quantity]))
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
                lines.append(f"{len(names)}, {_TITLES[way]}: {in_words(found, self._quantity)}")
                self._draw(row, run.result, f"{len(names)} inferred", "--")
            row[0].set_ylabel(_TITLES[way])
        for name, column in zip(self._shown, grid.T, strict=True):
            column[-1].set_xlabel(label(name), fontsize=13)
            for axes in column:
                self._finish(axes, name)
        handles, legends = grid[0, 0].get_legend_handles_labels()
        picture.legend(handles, legends, loc="outside upper center", ncols=4, frameon=False)
        numbers = {"simulations": full.simulations, "verdict": full.verdict, "subsets": entries}
        return Finding(picture, numbers, lines)

    def _draw(self, row: Sequence[Axes], result: Result, legend: str, style: str) -> None:
        chains.print_load_details, ranges = False, prior_ranges(self._study)
        for name, axes in zip(self._shown, row, strict=True):
            limits = {"x": ranges[name]} if name in ranges else {}
            samples = MCSamples(samples=result.table[name][:, None], names=["x"], ranges=limits)
            density = samples.get1DDensity("x").normalize()
            axes.plot(density.x, density.P, style, label=legend)

    def _finish(self, axes: Axes, name: str) -> None:
        axes.set(yticks=[], ylim=(0, None))
        axes.locator_params(axis="x", nbins=3)
        if self._study.settings.blind:
            axes.set_xticks([])
        elif name in self._study.truth:
            axes.axvline(self._study.truth[name], color="black", linewidth=0.8)
