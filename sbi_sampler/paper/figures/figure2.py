"""Figure 2: every parameter, against emcee."""

from collections.abc import Sequence
from pathlib import Path

from sbi_sampler.checks.two_sample import c2st
from sbi_sampler.paper.comparison import differences, in_words, stacked
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.emcee_chain import EmceeChain
from sbi_sampler.paper.figures.drawing import Experiment, Finding, corner
from sbi_sampler.paper.runs import ActiveRun
from sbi_sampler.paper.study import Study

_MOST_SHOWN = 20


def experiment(
    study: Study,
    *,
    command: Sequence[str],
    quantity: str | None,
    simulations: int | None,
    show: Sequence[str] | None,
    c2st_in: Sequence[str] | None,
    chain: Path | None,
    walkers: int | None,
    autocorrelation_times: float,
    most_steps: int,
) -> Experiment:
    columns, names = study.columns, study.problem.prior.names
    quantity = columns.quantity(quantity)
    shown = columns.named(show) if show else names[:_MOST_SHOWN]
    usual = [columns.headline[:2], columns.headline]
    spaces = [*([columns.named([text]) for text in c2st_in] if c2st_in else usual), names]
    spaces = list({frozenset(space): space for space in spaces}.values())
    run = ActiveRun(study, simulations)
    reference = EmceeChain(study, command, chain, walkers, autocorrelation_times, most_steps)
    yield [*reference.costs(), *run.costs(), Cost("C2ST", 0, 10 * len(spaces))]

    emcee, ours = reference.converged(), run.result
    found = differences(ours.table, emcee.table, list(dict.fromkeys([*names, quantity])))
    scores = [c2st(stacked(ours.table, s), stacked(emcee.table, s)) for s in spaces]
    tests = list(zip(spaces, scores, strict=True))
    evaluations = emcee.walkers * emcee.steps
    tables = {
        f"emcee, {evaluations:,} evaluations": emcee.table,
        f"{study.settings.method}, {ours.simulations:,} simulations": ours.table,
    }
    numbers = {
        "simulations": ours.simulations,
        "verdict": ours.verdict,
        "emcee": {
            "walkers": emcee.walkers,
            "steps": emcee.steps,
            "burn_in": emcee.burn_in,
            "autocorrelation_time": emcee.time,
        },
        "c2st": [{"columns": space, "score": score} for space, score in tests],
        "against_emcee": found,
    }
    lines = [
        f"emcee: {evaluations:,} evaluations, and {emcee.times:.0f} autocorrelation times of "
        f"{emcee.time:.0f} steps after the burn-in",
        *(f"C2ST in {len(space)} dimensions: {score:.3f}" for space, score in tests),
        in_words(found, quantity),
    ]
    yield Finding(corner(study, tables, shown), numbers, lines)
