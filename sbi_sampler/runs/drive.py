"""Inference from simulations that already exist."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.inference.rounds import run_rounds
from sbi_sampler.methods.schedule import fewest_simulations
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Batch, Outcome, Request, SerialExecutor
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN, MATCHED


def finished_simulations(store: Store) -> tuple[Array, list[Outcome]]:
    """Those with independent noise. The model's failures count, but not the machine's."""
    rows = [
        (request.theta, outcome)
        for batch in store.batches.values()
        if not batch.purpose.startswith(MATCHED)
        for request in batch.requests
        if (outcome := store.outcomes.get(request.index)) and not outcome.lost
    ]
    if all(outcome.failure is not None for _, outcome in rows):
        raise SbiError(f"{store.folder} holds no simulation that worked.")
    return np.array([theta for theta, _ in rows]), [outcome for _, outcome in rows]


def without_declared_draws(problem: Problem) -> Problem:
    """Draws from a known Gaussian, such as those of `method = paper`, only approximate it."""
    return replace(problem, draws=0) if problem.noise_is_declared else problem


def analyse_existing(
    problem: Problem, settings: Settings, theta: Array, outcomes: Sequence[Outcome]
) -> Posterior:
    """A batch run whose batch is given. It is shuffled, because its last rows test the others."""
    if len(theta) < fewest_simulations(len(problem.prior)):
        raise SbiError(f"{len(theta)} simulations are too few for {len(problem.prior)} parameters.")
    if settings.compression == "fixed":
        raise SbiError("compression = fixed needs new simulations, for its derivatives.")
    order = generator(settings.seed, "shuffle").permutation(len(theta))
    store = Store.create(None, {}, {})
    store.add_batch(Batch(0, DESIGN, [Request(i, theta[row], 0) for i, row in enumerate(order)]))
    for index, row in enumerate(order):
        store.add_outcome(index, outcomes[row])
    mode = "batch" if settings.mode == "active" else settings.mode
    settings = replace(settings, mode=mode, simulations=len(theta))
    return run_rounds(
        replace(problem, can_simulate=False), settings, store, SerialExecutor(_refuse)
    )


def _refuse(request: Request) -> Outcome:
    raise AssertionError(f"Asked to simulate {np.round(request.theta, 3)} with no simulator")
