"""Checks for parts of a posterior that no real simulation stands behind."""

from collections.abc import Iterator, Sequence

import numpy as np

from sbi_sampler.checks.check import Check
from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.regression.success import fit_success
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import Simulations

_MOST_SHARE = 0.01
_MOST_STRAINED = 0.05


def lost_simulations(store: Store, estimate: Estimate) -> Iterator[Check]:
    """Losses at random cost nothing. Where they cluster, the model has only extrapolated."""
    lost = store.unfinished()
    if not lost:
        return
    prior, tried = estimate.model.prior, store.attempts().theta
    theta = np.vstack([[request.theta for request in lost], tried])
    ran = np.arange(len(theta)) >= len(lost)
    near = _within_reach(estimate, theta, 2.0)
    if ran[near].all():
        return
    chance = fit_success(prior.standardise(theta[near]), ran[near])
    assert chance
    share = np.mean(chance(prior.standardise(estimate.posterior.theta)) < np.log(0.5))
    if share > _MOST_SHARE:
        cause = store.outcomes[lost[int(np.argmax(near))].index].failure
        yield Check(
            "losses", False, f"simulations were lost across {share:.0%} of the posterior: {cause}"
        )


def strained_likelihoods(
    names: Sequence[str], data: Simulations, estimate: Estimate
) -> Iterator[Check]:
    """A `trained_like` module marks the points that lie beyond its own run's simulations."""
    within = data.derived[_within_reach(estimate, data.theta, 1.0)]
    for name, column in zip(names, within.T, strict=False):
        is_strain = name.startswith("support--") and name.endswith("_strain")
        if is_strain and len(column) and np.mean(column > 1) > _MOST_STRAINED:
            finding = f"{name} is above 1 at {np.mean(column > 1):.0%} of the posterior's points"
            yield Check("support", False, finding)


def _within_reach(estimate: Estimate, theta: Array, widening: float) -> Array:
    edge = np.quantile(estimate.focus.remoteness(estimate.posterior.theta), 0.99)
    return estimate.focus.remoteness(theta) <= widening * edge
