"""Figure 2: every parameter, against emcee."""

from collections.abc import Sequence
from pathlib import Path

from sbi_sampler.checks.two_sample import c2st
from sbi_sampler.paper.comparison import differences, in_words, stacked
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.emcee_chain import EmceeChain
from sbi_sampler.paper.figures.drawing import Finding, corner
from sbi_sampler.paper.runs import ActiveRun
from sbi_sampler.paper.study import Study

_MOST_SHOWN = 20


class AgainstEmcee:
    def __init__(
        self,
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
    ) -> None:
        columns, names = study.columns, study.problem.prior.names
        self._study, self._quantity = study, columns.quantity(quantity)
        self._shown = columns.named(show) if show else names[:_MOST_SHOWN]
        usual = [columns.headline[:2], columns.headline]
        spaces = [*([columns.named([text]) for text in c2st_in] if c2st_in else usual), names]
        self._spaces = list({frozenset(space): space for space in spaces}.values())
        self._run = ActiveRun(study, simulations)
        self._emcee = EmceeChain(study, command, chain, walkers, autocorrelation_times, most_steps)

    def costs(self) -> list[Cost]:
        return [*self._emcee.costs(), *self._run.costs(), Cost("C2ST", 0, 10 * len(self._spaces))]

    def carry_out(self) -> Finding:
        emcee, ours = self._emcee.converged(), self._run.result
        names = list(dict.fromkeys([*self._study.problem.prior.names, self._quantity]))
        found = differences(ours.table, emcee.table, names)
        scores = [c2st(stacked(ours.table, s), stacked(emcee.table, s)) for s in self._spaces]
        tests = list(zip(self._spaces, scores, strict=True))
        evaluations = emcee.walkers * emcee.steps
        tables = {
            f"emcee, {evaluations:,} evaluations": emcee.table,
            f"{self._study.settings.method}, {ours.simulations:,} simulations": ours.table,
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
            in_words(found, self._quantity),
        ]
        return Finding(corner(self._study, tables, self._shown), numbers, lines)
