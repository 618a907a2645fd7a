"""Figure 5: compression with a covariance that is not the simulated one."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.paper.comparison import differences, in_words
from sbi_sampler.paper.figures.drawing import Experiment, Finding, corner
from sbi_sampler.paper.runs import ActiveRun, Reanalysis, Scores
from sbi_sampler.paper.simulations import Linearisation
from sbi_sampler.paper.study import Study

_PAPERS_FREEDOM, _PAPERS_POINTS = (1000, 312), 270
_MOST_FREEDOM = 10**9


def experiment(
    study: Study,
    *,
    quantity: str | None,
    simulations: int | None,
    show: Sequence[str] | None,
    wishart: Sequence[int] | None,
    suppression: float,
) -> Experiment:
    """Every covariance, the true one included, compresses the simulations of Figure 2."""
    study.require_fixed_covariance()
    columns, noise, seed = study.columns, study.problem.gaussian, study.settings.seed
    assert noise
    quantity = columns.quantity(quantity)
    shown = columns.named(show or [*columns.headline, quantity])
    if not suppression > 1:
        raise SbiError("--suppression must be above 1.")
    slopes, longer = Linearisation.at_fiducial(study), max(noise.size / _PAPERS_POINTS, 1)
    choices = [Scores(slopes, "true covariance")]
    for freedom in dict.fromkeys(wishart or [round(n * longer) for n in _PAPERS_FREEDOM]):
        if not noise.size < freedom <= _MOST_FREEDOM:
            raise SbiError(
                f"--wishart must be from {noise.size + 1:,} to {_MOST_FREEDOM:,} for "
                f"{noise.size:,} data points, not {freedom:,}."
            )
        draw = functools.partial(
            stats.wishart.rvs,
            freedom,
            noise.covariance / freedom,
            random_state=generator(seed, "wishart", freedom),
        )
        choices.append(Scores(slopes, f"Wishart, {freedom:,} degrees", draw))
    damped = functools.partial(suppressed, noise.covariance, suppression)
    choices.append(Scores(slopes, f"off-diagonals times {suppression:.10g}^-l", damped))
    source, settings = ActiveRun(study, simulations), replace(study.settings, mode="batch")
    runs = [Reanalysis(s.name, settings, source, scores=s) for s in choices]
    yield [cost for run in runs for cost in run.costs()]

    tables = {run.label: run.result.table for run in runs}
    names = list(dict.fromkeys([*shown, quantity]))
    good, *others = runs
    found = {run.label: differences(run.result.table, good.result.table, names) for run in others}
    numbers = {
        "simulations": good.result.simulations,
        "against_the_true_covariance": found,
        "verdicts": {run.label: run.result.verdict for run in runs},
    }
    lines = [f"{name}: {in_words(columns, quantity)}" for name, columns in found.items()]
    yield Finding(corner(study, tables, shown), numbers, lines)


def suppressed(covariance: Array, base: float) -> Array:
    """Each element divided by `base` to the power of its distance from the diagonal."""
    positions = np.arange(len(covariance))
    return covariance * (1 / base) ** np.abs(positions[:, None] - positions)
