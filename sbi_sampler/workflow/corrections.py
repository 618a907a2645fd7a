"""Parts of the likelihood that the simulated data do not carry."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.gaussian_process import fit_gaussian_process
from sbi_sampler.estimators.success import fit_success
from sbi_sampler.workflow.campaign import Simulations
from sbi_sampler.workflow.learner import Learned

_NEGLIGIBLE = 0.01


def corrections(data: Simulations) -> Array:
    return data.other_terms + data.mismatch


def varies(values: Array, log_likelihoods: Array) -> bool:
    """Whether `values` differ by more than the rounding of the likelihoods that they came from."""
    nearest = values[np.argmax(log_likelihoods)]
    allowed = _NEGLIGIBLE + 1e-4 * (log_likelihoods.max() - log_likelihoods)
    return bool((np.abs(values - nearest) > allowed).any())


def fit_corrections(prior: Prior, data: Simulations, learned: Learned) -> BatchFunction:
    """A model of what the pipeline adds to the `learned` likelihood of the simulated data."""
    values = corrections(data) - learned.held_mismatch
    total = learned.log_likelihood(data.theta) + values
    offset = values[np.argmax(total)]
    if not varies(values, total):
        return lambda theta: np.full(len(theta), offset)
    x, y = prior.standardise(data.theta), (values - offset)[:, None]
    process = fit_gaussian_process(x, y, (total.max() - total).clip(0, 1e12), noisy=False)
    # Far from the points, the model must not promise more than the pipeline could give.
    ceiling = y.max() + max(np.ptp(y), 1.0)
    return lambda theta: offset + process(prior.standardise(theta))[:, 0].clip(max=ceiling)


def fit_log_success(prior: Prior, theta: Array, succeeded: Array) -> BatchFunction:
    if succeeded.all():
        return lambda points: np.zeros(len(points))
    model = fit_success(prior.standardise(theta), succeeded)
    return lambda points: model(prior.standardise(points))
