"""One round's estimate of the posterior: learn it, propose from it, compare it with the last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import Target
from sbi_sampler.estimators.densities.density import HasMembers
from sbi_sampler.inference.edge import Edge, learn_edge
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import BLURRED, Learned, Learner
from sbi_sampler.model.model import Model
from sbi_sampler.model.scalar_terms import fit_corrections
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.conditional import conditional_draws
from sbi_sampler.sampling.peak import find_peak
from sbi_sampler.simulation.table import FARTHEST_TESTED, LEADS, Attempts, Simulations, corrections

_MOST_COMPARED = 2000
_MOST_COOLED_AFRESH = 16  # parameters
# Some points doubt the learned edge of a failing region, or a wrong edge would never be mended.
_DOUBTING_WEIGHT, _DOUBTING_POWER = 0.2, 0.02
_EDGE_SHARE = 0.12  # of the doubting particles: those nearest the edge
_TWIN_STEP = 0.05  # of the way to another point of the posterior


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

    def with_rows(self, theta: Array, rows: int, fast: Array, rng: np.random.Generator) -> Array:
        copies = np.repeat(theta, rows - 1, axis=0)
        further = conditional_draws(self.target, self.population, copies, fast, rng)
        return np.hstack([theta[:, None], further.reshape(len(theta), rows - 1, -1)])


@dataclass(frozen=True)
class Estimate:
    """`indices` are the simulations that it learned from.

    While it has a `doubt`, the next round also simulates some of its `leads`. `twins` are close
    neighbours of earlier points, which show whether the pipeline is erratic.
    """

    learned: Learned
    model: Model
    proposals: Sequence[Proposal]
    posterior: smc.Population
    focus: Focus
    indices: Array
    doubt: str
    leads: Array
    twins: Array

    @cached_property
    def target(self) -> Target:
        return self.model.target

    def propose(self, size: int, rows: int, fast: Array, rng: np.random.Generator) -> Array:
        """With several `rows` for each point, the shape is (size, rows, parameters)."""
        unit = size / sum(proposal.weight for proposal in self.proposals)
        chosen = [p.draw(int(np.ceil(unit * p.weight)), rng) for p in self.proposals]
        if rows > 1:
            pairs = zip(self.proposals, chosen, strict=True)
            chosen = [proposal.with_rows(theta, rows, fast, rng) for proposal, theta in pairs]
        return rng.permutation(np.concatenate(chosen))[:size]

    def movement_since(self, earlier: Estimate, most: float) -> float:
        """The scatter of the change in log-likelihood. Its square is about twice the KL divergence.

        It is taken over both posteriors, so that neither a lost mode nor a new one goes unseen.
        No change counts as more than `most`, or one wild particle would outvote the rest.
        """
        theta = np.vstack([earlier.posterior.theta, self.posterior.theta])
        change = self.model.of_data(theta) - earlier.model.of_data(theta)
        change = np.nan_to_num(change - np.median(change), nan=most)
        return float(change.clip(-most, most).std())

    def surprise_in_corrections(self, fresh: Simulations) -> float:
        """At most 1 if the terms beside the data vector are predicted."""
        if not (self.model.correction.process and np.ndim(self.learned.held_mismatch) == 0):
            return 0.0
        values, depths = corrections(fresh), self.focus.remoteness(fresh.theta)
        return self.model.correction.surprise(self.model.prior, fresh.theta, values, depths)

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


def learn_posterior(
    learner: Learner,
    data: Simulations,
    attempts: Attempts,
    focus: Focus | None,
    rng: np.random.Generator,
    earlier: Estimate | None = None,
) -> Estimate:
    prior, learned = learner.problem.prior, learner.fit(data, focus, rng)
    left = corrections(data) - learned.held_mismatch
    correction = fit_corrections(
        prior, data.theta, left, learned.likelihood, may_blur=learner.settings.mode == "active"
    )
    model = Model(prior, learned.likelihood, correction, None)
    is_local = learner.settings.mode != "amortised"
    model = replace(model, success=learn_edge(model, attempts, is_local=is_local))

    target, particles = model.target, max(1500, 60 * len(prior))
    betas, shares = zip(*learner.schedule.tempering, strict=True)
    *ladder, posterior = _ladder(
        target, particles, (*betas, 1.0), _reusable(earlier, model, data), rng
    )
    proposals = [Proposal(model, *step) for step in zip(ladder, shares, strict=True)]
    peak = find_peak(target, posterior.theta, posterior.log_likelihood)
    focus = Focus(peak, model, float(model.of_data(posterior.theta).max()), learned.memory)

    doubt, leads = learner.doubt(learned, data, attempts, posterior.theta, rng)
    doubt = BLURRED if correction.is_blurred else doubt
    parents = learner.parents_of_twins(learned, data)
    if model.success:
        start = smc.draw_from_prior(doubting := _doubting(model), particles, rng)
        cooled = smc.cool(doubting, start, betas[-1], rng)
        proposals.append(Proposal(model, cooled, _DOUBTING_WEIGHT, doubts_edge=True))
    if model.success and not doubt:
        both_sides = smc.cool(doubting, cooled, 1.0, rng).theta
        if (edge := Edge(model, posterior.theta, both_sides, attempts)).is_vague:
            doubt = "the edge beyond which the pipeline fails is not yet sharp"
            leads = np.vstack([leads, _nearest_the_edge(model, cooled.theta, rng)])
            parents = np.vstack([parents, edge.parents_of_twins()])
    twins = parents + _TWIN_STEP * (rng.permutation(posterior.theta)[: len(parents)] - parents)
    return Estimate(learned, model, proposals, posterior, focus, data.indices, doubt, leads, twins)


def _ladder(
    target: Target,
    particles: int,
    betas: Sequence[float],
    earlier: Mapping[float, smc.Population],
    rng: np.random.Generator,
) -> list[smc.Population]:
    steps = [smc.draw_from_prior(target, particles, rng)]
    for beta in betas:
        carried = smc.carried_over(target, earlier[beta], rng) if beta in earlier else None
        steps.append(carried or smc.cool(target, steps[-1], beta, rng))
    return steps[1:]


def _reusable(
    earlier: Estimate | None, model: Model, data: Simulations
) -> dict[float, smc.Population]:
    """Cooling from the prior finds new modes, but with many parameters it is most of the work.

    It is then done only while the model changes much, or once a lead has turned out to fit.
    """
    if earlier is None or len(model.prior) <= _MOST_COOLED_AFRESH:
        return {}
    is_new_lead = (data.purpose == LEADS) & ~np.isin(data.indices, earlier.indices)
    levels = model.of_data(data.theta)
    if np.any(levels[is_new_lead] > levels.max() - FARTHEST_TESTED * len(model.prior)):
        return {}
    steps = [step.population for step in earlier.proposals if not step.doubts_edge]
    return {step.beta: step for step in (*steps, earlier.posterior)}


def _doubting(model: Model) -> Target:
    return Target(model.prior, lambda t: model.of_data(t) + _DOUBTING_POWER * model.log_success(t))


def _nearest_the_edge(model: Model, theta: Array, rng: np.random.Generator) -> Array:
    theta = np.unique(theta, axis=0)
    certainty = np.abs(np.exp(model.log_success(theta)) - 0.5)
    return rng.permutation(theta[np.argsort(certainty)[: round(_EDGE_SHARE * len(theta))]])
