"""Where the pipeline fails: learn that edge near the posterior, and say when it is known."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.regression.success import Success, fit_success
from sbi_sampler.model.model import Model
from sbi_sampler.simulation.table import TWINS, Attempts, nearest_other

_LEAST_POINTS = 40
_REACH = 6.0  # in ln L for each parameter. Farther points would bend the edge to no purpose.
# Shares of the posterior: what a sharp edge may leave in doubt, and the latest points may move.
_MOST_LEAK, _MOST_CHANGE = 0.012, 0.025
_TESTING_SHARE = 0.4
_TWINS, _LEAST_ERRATIC = 8, 2


def learn_edge(model: Model, attempts: Attempts, *, is_local: bool) -> Success | None:
    """None if nothing has failed near the posterior of the `model`."""
    theta, worked = attempts.theta, attempts.worked
    if is_local and not worked.all():
        depths = _depths(model, attempts)
        near = depths <= max(_REACH * (theta.shape[1] + 4), np.sort(depths)[:_LEAST_POINTS][-1])
        theta, worked = theta[near], worked[near]
    return fit_success(model.prior.standardise(theta), worked)


@dataclass(frozen=True)
class Edge:
    """A `model`'s edge, at draws from its `posterior` and from `both_sides` of it."""

    model: Model
    posterior: Array
    both_sides: Array
    attempts: Attempts

    @cached_property
    def is_vague(self) -> bool:
        """Whether it leaves a share of the posterior in doubt, or the latest points have moved it.

        A soft edge is right if failures are erratic, and otherwise needs more points beside it.
        """
        theta, count = self.posterior, round(_TESTING_SHARE * len(self.attempts.theta))
        now = np.exp(self.model.log_success(theta))
        if 1 - now.mean() > _MOST_LEAK and not self._is_erratic():
            return True
        first = Attempts(*(column[:-count] for column in self.attempts))
        if not first.worked.any():
            return True
        earlier = replace(self.model, success=learn_edge(self.model, first, is_local=True))
        # Rows from either side show both what the edge has gained and what it has lost.
        now, then = (np.exp(model.log_success(self.both_sides)) for model in (self.model, earlier))
        return bool(np.abs(now / now.mean() - then / then.mean()).mean() > 2 * _MOST_CHANGE)

    def parents_of_twins(self) -> Array:
        """Failures amid successes. Their close neighbours work too if failures are erratic."""
        attempts = self.attempts
        has_twins = np.sum(~attempts.worked[self._parents()]) >= _TWINS
        odd = ~attempts.worked & (attempts.purpose != TWINS)
        odd &= self.model.log_success(attempts.theta) > np.log(0.5)
        odd &= _depths(self.model, attempts) < _REACH * len(self.model.prior)
        odd[self._parents()] = False
        return attempts.theta[odd][: 0 if has_twins or not self.is_vague else _TWINS]

    def _is_erratic(self) -> bool:
        twins = self.attempts.worked[self.attempts.purpose == TWINS]
        return bool(np.sum(twins & ~self.attempts.worked[self._parents()]) >= _LEAST_ERRATIC)

    def _parents(self) -> Array:
        return nearest_other(self.attempts.theta, self.attempts.purpose == TWINS, self.posterior)


def _depths(model: Model, attempts: Attempts) -> Array:
    levels = model.of_data(attempts.theta)
    return levels[attempts.worked].max() - levels
