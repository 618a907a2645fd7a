"""A finished run of a cheap simulator, for a costly one to learn its differences from."""

from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import column_name
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.methods.whole_vectors import LONGEST_WHOLE
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.runs.named_run import NamedRun
from sbi_sampler.simulation.problem import Problem, ScalarLikelihood
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import Simulations

_DECLARED_ROWS = 8000


def with_cheap_run(problem: Problem, settings: Settings) -> Problem:
    if problem.cheap or not settings.cheap_run:
        return problem
    if problem.declared:
        raise SbiError(
            "`cheap_run` is for simulated noise. This likelihood is known, and needs no such help."
        )
    data, remoteness = cheap_simulations(problem.prior, settings)
    size = len(problem.observation)
    if data.draws.shape[2] != size:
        raise SbiError(
            f"The vectors of {settings.cheap_run} have {data.draws.shape[2]} points, and this "
            f"simulator's have {size}. `cheap_run` needs the same data vector."
        )
    if size > LONGEST_WHOLE:
        raise SbiError(f"`cheap_run` takes up to {LONGEST_WHOLE:,} data points, not {size:,}.")
    return replace(problem, cheap=(data, remoteness))


def cheap_simulations(prior: Prior, settings: Settings) -> tuple[Simulations, Array]:
    """Those within `prior` and in its order, and how far below that run's best fit each lies."""
    if settings.method != "nle" or settings.parameters or settings.compression == "fixed":
        raise SbiError("`cheap_run` needs the default `method`, `compression` and `parameters`.")
    run = NamedRun.of(settings.cheap_run)
    if run.store_folder is None:
        raise SbiError(
            f"`cheap_run` needs the simulations of {run.label}, which are not beside it."
        )
    store = Store.open(run.store_folder)
    problem = stored_problem(store)
    ours, theirs = (list(map(column_name, each.names)) for each in (prior, problem.prior))
    if odd := sorted({*ours} ^ {*theirs}):
        raise SbiError(
            f"`cheap_run` must vary the same parameters, but only one run varies {', '.join(odd)}."
        )
    if isinstance(problem.noise, ScalarLikelihood):
        raise SbiError(f"{settings.cheap_run} has no data vectors for `cheap_run` to learn from.")
    data = store.simulations()
    levels = run.model.of_data(data.theta)
    draws = problem.mock_observations(
        data, max(_DECLARED_ROWS // len(data), 1), generator(settings.seed, "cheap run")
    )
    data = replace(data, theta=data.theta[:, list(map(theirs.index, ours))], draws=draws)
    if (inside := prior.contains(data.theta)).sum() < 10 * len(prior):
        raise SbiError(
            f"Only {inside.sum()} simulations of {settings.cheap_run} lie in this prior."
        )
    return data.take(inside), np.nan_to_num(levels.max() - levels[inside], posinf=1e12)
