"""Say, from a few evaluations, what the sampler finds in a pipeline and how long it will take."""

import argparse
from dataclasses import replace
from statistics import median

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.progress import duration
from sbi_sampler.cosmosis.discovery.probe import checked_prior, start_store
from sbi_sampler.cosmosis.options import SamplerSettings, read_settings
from sbi_sampler.cosmosis.pipeline.loading import add_pipeline_arguments, loaded_pipeline
from sbi_sampler.execution.blinding import say
from sbi_sampler.inference.verification import require_verifiable
from sbi_sampler.methods.choose import choose_learner
from sbi_sampler.methods.schedule import require_budget
from sbi_sampler.runs.manifest import describe, stored_problem
from sbi_sampler.runs.redaction import Redaction
from sbi_sampler.simulation.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    parser.add_argument(
        "--processes", type=int, default=1, metavar="N", help="estimate the time on N processes"
    )


def run(args: argparse.Namespace) -> int:
    if args.processes < 1:
        raise SbiError("--processes must be at least 1.")
    with loaded_pipeline(args) as pipeline:
        settings = read_settings(pipeline.options)
        prior = checked_prior(pipeline, replace(settings, device="cpu"))  # it may be a login node
        store = start_store(pipeline, prior, settings, None)
    say(f"\nvaried parameters: {len(prior)}", *describe(store), sep="\n")
    say(*_problems(store, settings), *_cost(store, settings, args.processes), sep="\n")
    return 0


def _problems(store: Store, settings: SamplerSettings) -> list[str]:
    outcomes = list(map(Redaction(private=False, blind=settings.blind), store.outcomes.values()))
    failed = [outcome.failure for outcome in outcomes if outcome.failure]
    if len(failed) == len(outcomes):
        raise SbiError(f"All of the first {len(failed)} evaluations failed: {failed[0]}")
    lines = [f"{len(failed)} of {len(outcomes)} evaluations failed: {failed[0]}"] if failed else []
    columns = np.transpose([outcome.derived for outcome in outcomes if not outcome.failure])
    named = zip(store.manifest["derived"], columns, strict=True)
    if names := [name for name, column in named if np.isnan(column).all()]:
        lines.append(f"extra outputs with no value, which will be NaN: {', '.join(names)}")
    return lines


def _cost(store: Store, settings: SamplerSettings, processes: int) -> list[str]:
    problem = stored_problem(store)
    schedule = choose_learner(problem, settings).schedule
    require_budget(settings, len(problem.prior), store.spent + schedule.least)
    require_verifiable(problem, settings)
    times = [outcome.seconds for outcome in store.outcomes.values() if not outcome.failure]
    seconds = median(times[1:] or times)  # the first run also fills caches

    def cost(simulations: int) -> str:
        return f"{simulations:,} simulations, about {duration(simulations * seconds / processes)}"

    budget = schedule.budget(settings)
    plan = cost(budget)
    if settings.simulations is None and settings.mode == "active":
        plan = f"stops once converged; allow {cost(min(schedule.batch, budget))}; at most {plan}"
    return [
        f"one simulation takes {duration(seconds)}",
        f"the run: {plan} (on {processes} process{'es' * (processes > 1)}, learning not included)",
        *_round_advice(settings, schedule.least_round, processes),
    ]


def _round_advice(settings: SamplerSettings, usual: int, processes: int) -> list[str]:
    size, lines = max(usual, settings.round_size or 0), []
    if size < processes:
        lines.append(
            f"rounds start at {size} simulations, which leaves processes idle: "
            f"set [sbi] round_size = {processes} to finish in fewer rounds"
        )
    elif processes > 2 and not settings.overlap:
        lines.append(
            "processes wait at the end of each round: "
            f"set [sbi] overlap = {processes} to keep them busy"
        )
    return lines if settings.mode == "active" else []
