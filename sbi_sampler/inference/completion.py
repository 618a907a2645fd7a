"""Give a posterior for some parameters the right distribution in the others too.

Left at their priors, they would spoil every column that is derived from them. They were drawn from
their priors in all the simulations, so those teach their posterior at fixed values of the kept
parameters directly, wherever the rounds put the kept ones.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.flow_density import FlowDensity
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.trainers import new_flows
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.methods.focus import Focus
from sbi_sampler.model.model import Model
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.peak import find_peak
from sbi_sampler.simulation.table import Simulations

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.trainer import Trainer

_DEPTHS = (3, 3, 3)


def with_every_parameter(
    tested: Estimate | None, final: Estimate, data: Simulations, settings: Settings
) -> tuple[Estimate | None, Estimate]:
    """The last two estimates as they are, unless their flows left parameters out.

    `tested` keeps its proposals, which are what the last round was drawn from.
    """
    completer = _Completer(data, settings)
    if tested and (model := completer(tested)):
        tested = replace(tested, model=model)
    if not (model := completer(final)):
        return tested, final
    start = smc.draw_from_prior(model.target, len(final.posterior.theta), completer.rng)
    posterior = smc.cool(model.target, start, 1.0, completer.rng)
    peak = find_peak(model.target, posterior.theta, posterior.log_likelihood)
    return tested, replace(
        final,
        learned=replace(final.learned, likelihood=model.likelihood),
        model=model,
        posterior=posterior,
        focus=Focus(peak, model, float(model.of_data(posterior.theta).max())),
    )


class _Completer:
    """Training for a second estimate carries on from the first."""

    def __init__(self, data: Simulations, settings: Settings) -> None:
        self._data, self._device = data, settings.device
        self.rng = generator(settings.seed, "other parameters")
        self._states: dict[tuple[int, int], tuple[Trainer, Array]] = {}

    def __call__(self, estimate: Estimate) -> Model | None:
        likelihood = estimate.model.likelihood
        density = likelihood.density
        if not isinstance(density, FlowDensity) or density.kept is None:
            return None
        data = self._data.take(np.isin(self._data.indices, estimate.indices) & self._data.is_random)
        x, conditions = density.inputs_of_others(likelihood.summary(data.draws[:, 0]), data.theta)
        if (sizes := (x.shape[1], conditions.shape[1])) not in self._states:
            self._states[sizes] = new_flows(*sizes, _DEPTHS, self._device, self.rng)
        trainer, weights = self._states[sizes]
        examples = Examples(x, conditions, data.indices)
        others = trainer.train(
            weights, examples, self.rng, learning_rate=2e-3, patience=8, shared_fold=True
        )
        self._states[sizes] = trainer, others.weights
        likelihood = replace(likelihood, density=replace(density, others=others))
        return replace(estimate.model, likelihood=likelihood)
