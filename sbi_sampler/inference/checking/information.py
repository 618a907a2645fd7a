"""Do the raw vectors say more of the parameters than a learned likelihood hears?

Calibration cannot tell: a posterior from poor summaries is wide, and is right to be.
"""

from collections.abc import Iterator

import numpy as np

from sbi_sampler.checks.check import Check
from sbi_sampler.estimators.lineup import LineUp
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.methods.contest import HeldOut
from sbi_sampler.methods.whole_vectors import LONGEST_WHOLE, fitter_for
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations

NAME = "information"

_MOST_WIDENING = 0.12
_MOST_NATS, _LEAST_SIGMAS = 0.15, 3.5
_LEAST_ROWS = 100


def kept_information(
    problem: Problem, tested: Estimate | None, data: Simulations, fresh: Simulations
) -> Iterator[Check]:
    """Not where the exact check does better, or where information is given up on purpose."""
    if problem.declared or problem.compression.keep or problem.compression.is_done:
        return
    held_out = HeldOut.of(fresh, tested.focus.remoteness(fresh.theta)) if tested else None
    if not (tested and held_out and len(held_out.theta) >= _LEAST_ROWS):
        yield Check(NAME, None, "too few simulations were held out")
        return
    line_up = held_out.line_up(tested.model.likelihood)
    widening = (1 - min(held_out.lost_share(line_up, problem.prior), 0.99)) ** -0.5 - 1
    if widening > _MOST_WIDENING:
        finding = f"the posterior may be {widening:.0%} too wide"
    elif nats := _behind_whole_vectors(problem, tested, data, held_out, line_up):
        finding = f"the posterior is {nats:.2f} nats from one that they give"
        finding += f", so it may be up to {np.expm1(nats):.0%} too wide, or shifted"
    else:
        yield Check(NAME, True, "the raw vectors of held-out simulations said nothing more")
        return
    yield Check(NAME, False, f"the raw vectors say more than was learned from them: {finding}")


def _behind_whole_vectors(
    problem: Problem, tested: Estimate, data: Simulations, held_out: HeldOut, line_up: LineUp
) -> float:
    """How far behind the best pointwise likelihood it is, if that matters and is beyond chance."""
    if tested.learned.form or len(problem.observation) > LONGEST_WHOLE:  # it has beaten those
        return 0.0
    seen = data.take(np.isin(data.indices, tested.indices))
    forms = fitter_for(problem, seen, tested.focus.remoteness(seen.theta)).forms(
        problem.observation
    )
    gains = max((line_up.losses - held_out.line_up(f).losses for f in forms.values()), key=np.mean)
    by_chance = _LEAST_SIGMAS * gains.std() / np.sqrt(len(gains))
    return float(gains.mean()) if gains.mean() > max(_MOST_NATS, by_chance) else 0.0
