"""Figure 7: the posterior, round by round."""

from collections.abc import Sequence

from sbi_sampler.checks.two_sample import c2st
from sbi_sampler.paper.comparison import differences, in_words, stacked
from sbi_sampler.paper.figures.drawing import Experiment, Finding, corner
from sbi_sampler.paper.runs import PAPERS_LONGEST_RUN, ActiveRun
from sbi_sampler.paper.study import Study

_PAPERS_ROUNDS, _PAPERS_SHOWN = (2000, 4000, 9000), 7
_FEWEST_SHOWN = 4


def experiment(
    study: Study,
    *,
    quantity: str | None,
    simulations: int | None,
    show: Sequence[str] | None,
    at: Sequence[int] | None,
) -> Experiment:
    columns = study.columns
    quantity = columns.quantity(quantity)
    usual = max(columns.in_proportion(_PAPERS_SHOWN), columns.ranked[:_FEWEST_SHOWN], key=len)
    shown = columns.named(show or usual)
    run = ActiveRun(study, simulations, PAPERS_LONGEST_RUN)
    yield run.costs()

    result = run.result
    wanted = at or [n * result.simulations // PAPERS_LONGEST_RUN for n in _PAPERS_ROUNDS]
    earlier = {stage.simulations: stage.samples for stage in result.stages[:-1]}
    nearest = {min(earlier, key=lambda total: abs(total - n)) for n in wanted if earlier}
    totals = sorted(nearest, reverse=True)
    names = list(dict.fromkeys([*shown, quantity]))
    tables = {}
    if totals:
        samples = [earlier[total] for total in totals]
        tables = dict(zip(totals, columns.predicted(samples, run.rows, names), strict=True))
    rounds, lines = [], []
    for total, table in reversed(tables.items()):
        score = c2st(stacked(table, shown), stacked(result.table, shown))
        found = differences(table, result.table, names)
        rounds.append({"simulations": total, "c2st": score, "against_the_last": found})
        lines.append(
            f"{total:,} against {result.simulations:,}: C2ST {score:.2f}; "
            + in_words(found, quantity)
        )
    drawn = {result.simulations: result.table, **tables}
    legends = {f"{total:,} simulations": table for total, table in drawn.items()}
    numbers = {"simulations": result.simulations, "verdict": result.verdict, "rounds": rounds}
    lines = lines or ["the run had a single round; raise --simulations"]
    yield Finding(corner(study, legends, shown), numbers, lines)
