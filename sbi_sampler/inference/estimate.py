"""One round's estimate of the posterior: learn it, propose from it, compare it with the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.estimators.densities.density import HasMembers
from sbi_sampler.estimators.regression.success import fit_success
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import Learned, Learner
from sbi_sampler.model.model import Model
from sbi_sampler.model.scalar_terms import fit_corrections
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.peak import find_peak
from sbi_sampler.simulation.table import Simulations, corrections

_MOST_COMPARED = 2000
_MOST_CHANGE = 3.0  # one wild particle must not outvote the rest
# Some points doubt the learned edge of a failing region, or a wrong edge would never be mended.
_DOUBTING_WEIGHT, _DOUBTING_POWER = 0.4, 0.05


@dataclass(frozen=True)
class Proposal:
    """Particles at a flatter power of the likelihood, and their weight in a round."""

    model: Model
    population: smc.Population
    weight: float
    doubts_edge: bool = False

    @property
    def target(self) -> Target:
        return _doubting(self.model) if self.doubts_edge else self.model.target

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        distinct = np.unique(self.population.theta, axis=0)
        if count > len(distinct) // 2:
            most = max(count, len(self.population.theta))
            distinct = smc.independent_draws(self.target, self.population, most, rng).theta
        return rng.permutation(distinct)[:count]


@dataclass(frozen=True)
class Estimate:
    learned: Learned
    model: Model
    proposals: Sequence[Proposal]
    posterior: smc.Population
    focus: Focus
    indices: Array

    @cached_property
    def target(self) -> Target:
        return self.model.target

    def propose(self, size: int, rng: np.random.Generator) -> Array:
        unit = size / sum(proposal.weight for proposal in self.proposals)
        chosen = [p.draw(int(np.ceil(unit * p.weight)), rng) for p in self.proposals]
        return rng.permutation(np.vstack(chosen))[:size]

    def movement_since(self, earlier: Estimate) -> float:
        """The scatter of the change in log-likelihood. Its square is about twice the KL divergence.

        It is taken over both posteriors, so that neither a lost mode nor a new one goes unseen.
        """
        theta = np.vstack([earlier.posterior.theta, self.posterior.theta])
        change = self.target.log_likelihood(theta) - earlier.target.log_likelihood(theta)
        change = np.nan_to_num(change - np.median(change), nan=_MOST_CHANGE)
        return float(change.clip(-_MOST_CHANGE, _MOST_CHANGE).std())

    def member_departures(self) -> Array:
        """Each member's log-likelihood less the ensemble's, at points of the posterior."""
        likelihood, theta = self.model.likelihood, self.posterior.theta[:_MOST_COMPARED]
        if not isinstance(density := likelihood.density, HasMembers):
            return np.zeros((1, len(theta)))
        inputs = likelihood.observed[None], theta
        return (density.member_log_probs(*inputs) - density.log_prob(*inputs)).clip(-50)

    def is_covered_by(self, theta: Array) -> bool:
        """Whether enough points that fit about as well as the posterior's lie around it."""
        levels = self.focus.log_likelihood(self.posterior.theta)
        reach = max(2 * (levels.max() - np.quantile(levels, 0.01)), theta.shape[1] + 4)
        near = theta[np.abs(self.focus.log_likelihood(theta) - levels.max()) <= reach]
        if len(near) <= theta.shape[1] + 1:
            return False
        middle, width = np.median(self.posterior.theta, axis=0), self.posterior.theta.std(axis=0)
        return bool(
            np.all((near.min(axis=0) < middle + width) & (middle - width < near.max(axis=0)))
        )


def _doubting(model: Model) -> Target:
    return Target(model.prior, lambda t: model.of_data(t) + _DOUBTING_POWER * model.log_success(t))


def learn_posterior(
    prior: Prior,
    learner: Learner,
    data: Simulations,
    attempts: tuple[Array, Array],
    focus: Focus | None,
    rng: np.random.Generator,
) -> Estimate:
    """`attempts` are all the points tried, and whether each succeeded."""
    learned = learner.fit(data, focus, rng)
    success = fit_success(prior.standardise(attempts[0]), attempts[1])
    left = corrections(data) - learned.held_mismatch
    correction = fit_corrections(prior, data.theta, left, learned.likelihood)
    model = Model(prior, learned.likelihood, correction, success)
    target, of_data = model.target, model.of_data
    particles = max(1500, 100 * len(prior))
    population = smc.draw_from_prior(target, particles, rng)
    proposals = []
    for beta, share in learner.schedule.tempering:
        # A poor model must not narrow the search too soon: its error acts as further noise.
        population = smc.cool(target, population, beta / (1 + learned.model_variance), rng)
        proposals.append(Proposal(model, population, share))
    if not attempts[1].all():
        doubting = _doubting(model)
        start = smc.draw_from_prior(doubting, particles, rng)
        cooled = smc.cool(doubting, start, population.beta, rng)
        proposals.append(Proposal(model, cooled, _DOUBTING_WEIGHT, doubts_edge=True))
    population = smc.cool(target, population, 1.0, rng)
    peak = find_peak(target, population.theta, population.log_likelihood)
    focus = Focus(peak, model, float(of_data(population.theta).max()), learned.memory)
    return Estimate(learned, model, proposals, population, focus, data.indices)
