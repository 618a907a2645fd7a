"""Add a network's summaries to the scores, if what the scores discard depends on the parameters."""

import logging
from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.densities.extended_summary import MOST_NUMBERS, ExtendedSummary
from sbi_sampler.estimators.densities.neural_compressor import fit_neural_summary
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.residuals.gaussianity import depends_on
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.summaries.scores import Summaries

log = logging.getLogger(__name__)

_LEAST_SIMULATIONS = 90


def with_learned_summaries(
    summaries: Summaries, prior: Prior, focus: Focus | None, device: str, rng: np.random.Generator
) -> Summaries:
    """The network's own rows would look too informative, so they are not learned from again."""
    data, discarded = summaries.data, summaries.discarded
    if focus is None or discarded is None or len(data) < _LEAST_SIMULATIONS:
        return summaries
    x, (_, count, size) = prior.standardise(data.theta), data.draws.shape
    remoteness = focus.remoteness(data.theta)
    near = remoteness <= np.median(remoteness)
    core = remoteness <= np.quantile(remoteness, 0.8)  # the farthest would rule the squared error
    # A summary that bends within the posterior has uneven noise, so only the far tails are tamed.
    x = np.arcsinh((x - x[core].mean(axis=0)) / x[core].std(axis=0).clip(1e-12) / 4)
    targets = np.hstack([x, x**2])  # two moments, so that a symmetric dependence counts too
    targets = (targets - targets[core].mean(axis=0)) / targets[core].std(axis=0).clip(1e-12)

    def examples(simulations: Array, draws: slice) -> Examples:
        each = len(range(count)[draws])
        chosen = np.flatnonzero(simulations)[-max(MOST_NUMBERS // (each * size), 1) :]
        rows, vectors = np.repeat(chosen, each), data.draws[chosen, draws].reshape(-1, size)
        return Examples(targets[rows], discarded(vectors), data.indices[rows])

    sample = examples(near, slice(8))
    if not depends_on(sample.conditions, sample.x[:, : len(prior)]):
        return summaries

    everything = np.ones(len(data), bool)
    spent = data.indices % 3 == 1 if count == 1 else everything
    kept, draws = (~spent, slice(None)) if count == 1 else (everything, slice(count // 2, None))
    # Derivatives share the first simulation's noise, so nothing of that is discarded.
    kept = kept & (data.indices > 0)
    training = examples(spent & core, slice(max(count // 2, 1)))
    network = fit_neural_summary(training, examples(kept & core, draws), device, rng)
    if network is None:
        return summaries

    extended = ExtendedSummary(summaries.linear, discarded, network)
    added = extended.learned(data.draws[kept, draws])
    log.debug(f"{added.shape[-1]} learned summaries")
    return replace(
        summaries,
        transform=extended,
        data=data.take(kept),
        draws=np.concatenate([summaries.draws[kept, draws], added], axis=-1),
        is_white=False,
    )
