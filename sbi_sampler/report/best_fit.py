"""A run's MAP and PJ-HPD intervals, for its derived columns as well as its parameters."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.target import BatchFunction, Target
from sbi_sampler.estimators.regression.gaussian_process import fit_gaussian_process
from sbi_sampler.report.joint_intervals import sampled_intervals, searched_intervals
from sbi_sampler.report.record import Chain
from sbi_sampler.sampling.peak import find_peak

_FITTED_ROWS, _COMPARED_ROWS = 250, 100
_MOST_ERROR = 0.1  # of a derived column, as a share of its width


@dataclass(frozen=True)
class BestFit:
    """For each column, the lower end, the MAP and the upper end; NaN if they are not known."""

    values: Array
    is_searched: bool


def best_fit(chain: Chain, target: Target | None) -> BestFit | None:
    """Without the `target` that the rows came from, the best of them stands in for the MAP."""
    if chain.log_posterior is None:
        return None
    table, theta = chain.table, chain.table[:, : chain.varied]
    if target is None or not _is_source(target, theta, chain.log_posterior):
        return BestFit(sampled_intervals(table, chain.log_posterior), False)
    # The chain's column differs from this by CosmoSIS's normalisation of the prior.
    log_posterior = chain.log_posterior - chain.log_posterior[0] + _log_posterior(target)(theta[:1])
    peak = find_peak(target, theta, log_posterior - target.prior.log_prob(theta))
    derive, is_known = _derived_model(theta, table[:, chain.varied :])
    is_known = np.r_[np.ones(chain.varied, bool), is_known]
    values = np.full((len(is_known), 3), np.nan)
    values[is_known] = searched_intervals(
        table[:, is_known], log_posterior, peak, _log_posterior(target), derive, generator(0, "map")
    )
    return BestFit(values, True)


def _log_posterior(target: Target) -> BatchFunction:
    return lambda theta: target.log_likelihood(theta) + target.prior.log_prob(theta)


def _is_source(target: Target, theta: Array, log_posterior: Array) -> bool:
    """A run that was stopped while it wrote its files can leave a newer model than its chain."""
    if len(target.prior) != theta.shape[1]:
        return False
    values = _log_posterior(target)(theta[:_COMPARED_ROWS])
    return bool(np.std(values - log_posterior[:_COMPARED_ROWS]) < 0.01)


def _derived_model(theta: Array, derived: Array) -> tuple[BatchFunction, Array]:
    """No row lies at the MAP, so the columns are interpolated. It gives those that this suits."""
    if not derived.size:
        return lambda points: points[:, :0], np.zeros(0, bool)
    (centre, width), (offset, scale) = ((v.mean(axis=0), v.std(axis=0)) for v in (theta, derived))
    x, y = (theta - centre) / width, (derived - offset) / scale
    count = min(max(_FITTED_ROWS, 3 * x.shape[1]), len(x) * 3 // 4)
    process = fit_gaussian_process(x[:count], y[:count], np.zeros(count), noisy=False)
    tested = slice(count, count + _COMPARED_ROWS)
    suits = np.sqrt(np.mean((process(x[tested]) - y[tested]) ** 2, axis=0)) < _MOST_ERROR
    return lambda points: (offset + scale * process((points - centre) / width))[:, suits], suits
