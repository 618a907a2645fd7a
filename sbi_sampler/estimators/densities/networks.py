"""What the posterior, ratio and joint estimators share: their rows, inputs and training."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.estimators.flows.ensemble import Ensemble, member_log_probs
from sbi_sampler.estimators.flows.examples import FOLDS, Examples
from sbi_sampler.estimators.flows.layers import squashed
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.trainers import trainer_for
from sbi_sampler.estimators.flows.weights import StackedDensity
from sbi_sampler.estimators.regression.linear_fit import LinearFit, fit_linear
from sbi_sampler.estimators.residuals.independent_axes import with_independent_axes

MEMBERS = 4
_LEAST_LOG = -1e30
_LEAST_GAIN = 10.0  # in the log-probability of all held-out rows together


class Network(StackedDensity, Protocol):
    def initial_weights(self, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True)
class Pairs:
    """`draws` is (simulations, draws of each, summaries). `near` marks those by the posterior."""

    theta: Array
    draws: Array
    indices: Array
    near: Array

    def take(self, rows: Array) -> Pairs:
        return Pairs(self.theta[rows], self.draws[rows], self.indices[rows], self.near[rows])

    @property
    def summaries(self) -> Array:
        """A row for each draw. Neighbours come from different simulations, to be contrasted."""
        return np.concatenate(self.draws.transpose(1, 0, 2))

    def linear_start(self, x: Array) -> LinearFit:
        """The Gaussian that a network starts as, with coordinates `x` for the parameters."""
        x, draws = x[self.near], self.draws[self.near]
        return with_independent_axes(fit_linear(x, draws), x, draws)

    def for_each_draw(self, values: Array) -> Array:
        return np.concatenate([values] * self.draws.shape[1])


@dataclass(frozen=True)
class Scaling:
    """Makes a network's inputs of order one near the posterior, and keeps them small beyond it."""

    centre: Array
    width: Array

    @classmethod
    def of(cls, rows: Array) -> Scaling:
        return cls(rows.mean(axis=0), rows.std(axis=0).clip(1e-12))

    def __call__(self, rows: Tensor) -> Tensor:
        return squashed((rows - self.centre) / self.width)


@dataclass(frozen=True)
class Training:
    """With no `steps`, the networks stay at their linear start and TensorFlow is not loaded."""

    device: str
    rng: np.random.Generator
    steps: int

    def __call__(
        self,
        network: Network,
        objective: StackedDensity,
        examples: Examples,
        rate: float,
        judge: StackedDensity | None = None,
    ) -> Ensemble:
        """The start is kept unless training gains in `judge`, or by default in the `objective`."""
        weights = network.initial_weights(self.rng)
        start = Ensemble(network, weights, np.full(len(weights), 1 / len(weights)))
        if not self.steps:
            return start
        trained = trainer_for(objective, self.device).train(
            weights, examples, self.rng, learning_rate=rate, patience=8, most_steps=self.steps
        )
        held = np.flatnonzero(np.isfinite(trained.held_out))
        rows, (before, after) = (
            (examples.x[held], examples.conditions[held]),
            np.tile(trained.held_out, (2, 1)),
        )
        before[held] = member_log_probs(judge or objective, weights, *rows)[0]
        if judge:
            members = examples.groups[held] % FOLDS, np.arange(len(held))
            after[held] = member_log_probs(judge, trained.weights, *rows)[members].clip(-1e6)
        # A classifier that is always right can only grow overconfident, and gains nothing by it.
        return simpler_unless_worse(
            replace(start, held_out=before), replace(trained, network=network, held_out=after)
        )


def small_flows(dimensions: int, conditions: int, depth: int, hidden: int) -> StackedMaf:
    """With the same orders in every round and run, so that they compile once."""
    rng, depths = np.random.default_rng(0), (depth,) * MEMBERS
    return StackedMaf.random(dimensions, conditions, depths, rng, shaped=True, hidden=hidden)


def simpler_unless_worse(simpler: Ensemble, richer: Ensemble) -> Ensemble:
    return richer if np.nansum(richer.held_out - simpler.held_out) >= _LEAST_GAIN else simpler


def consensus(member_log_probs: Tensor, shares: Array) -> Tensor:
    """The mean logarithm, so that a mode which one member invents is vetoed by the rest."""
    xp = namespace_of(member_log_probs)
    return xp.sum(xp.maximum(member_log_probs, _LEAST_LOG) * shares[:, None], 0)
