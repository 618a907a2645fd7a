"""Choose among likelihoods, by how last round's versions of them fare on this round's points."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.lineup import LineUp
from sbi_sampler.simulation.table import Simulations

log = logging.getLogger(__name__)

_LEAST_SIMULATIONS, _MOST_ROWS = 16, 1500
_NEAREST_SHARE = 0.85
_TIE = 1.5  # standard errors
_FAR_BEHIND = 0.1  # nats
_MOST_LOST, _MOST_OVERCONFIDENCE = 0.08, 0.2


@dataclass(frozen=True)
class HeldOut:
    """Noisy `vectors` and their parameters, which no contestant has learned from."""

    theta: Array
    vectors: Array

    @classmethod
    def of(cls, fresh: Simulations, remoteness: Array) -> HeldOut | None:
        """The farthest are left out, as no likelihood is meant to hold there."""
        if len(fresh) < _LEAST_SIMULATIONS:
            return None
        near = fresh.take(remoteness <= np.quantile(remoteness, _NEAREST_SHARE))
        near = near.take(slice(_MOST_ROWS))
        draws = near.draws[:, : _MOST_ROWS // len(near)].transpose(1, 0, 2)
        return cls(np.tile(near.theta, (len(draws), 1)), np.concatenate(draws))

    def line_up(self, likelihood: Likelihood) -> LineUp:
        return LineUp.of(likelihood.density, likelihood.summary(self.vectors), self.theta)

    def lost_share(self, line_up: LineUp, prior: Prior) -> float:
        return line_up.lost_share(prior.standardise(self.theta), self.vectors)


class Contest:
    def __init__(self, entries: Mapping[str, Likelihood], held_out: HeldOut, prior: Prior) -> None:
        self._held_out, self._prior = held_out, prior
        self._line_ups = {name: held_out.line_up(entry) for name, entry in entries.items()}
        log.debug({name: f"{each.losses.mean():.3f}" for name, each in self._line_ups.items()})

    def __contains__(self, name: str) -> bool:
        return name in self._line_ups

    def winner(self, errors: Mapping[str, float]) -> str | None:
        """Of the entries in `errors` that tie with the best, the one that expects the least."""
        if not (names := [name for name in errors if name in self]):
            return None
        gaps = self._gaps(names)
        tied = [n for n, gap in gaps.items() if gap.mean() <= _TIE * stats.sem(gap)]
        return min(tied, key=errors.__getitem__)

    def outclassed(self) -> set[str]:
        """The entries that are far behind the best, and well beyond chance."""
        gaps = self._gaps(self._line_ups)
        return {n for n, gap in gaps.items() if gap.mean() > _FAR_BEHIND + 3 * stats.sem(gap)}

    def fault(self, name: str) -> float:
        """At most 1 if it is as sure as it should be, and has found what the vectors hold."""
        line_up = self._line_ups[name]
        lost, excess = self._held_out.lost_share(line_up, self._prior), line_up.overconfidence()
        log.debug(f"{name}: lost {lost:.2f}, overconfidence {excess:+.2f}")
        return max(lost / _MOST_LOST, abs(excess) / _MOST_OVERCONFIDENCE)

    def _gaps(self, names: Iterable[str]) -> dict[str, Array]:
        """Each one's losses, less those of the best among them."""
        losses = {name: self._line_ups[name].losses for name in names}
        best = min(losses.values(), key=np.mean)
        return {name: values - best for name, values in losses.items()}
