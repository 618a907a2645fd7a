"""CosmoSIS's priors as SciPy distributions, whose inverse CDFs take arrays."""

from typing import Any

import numpy as np
from cosmosis.runtime import prior as kinds
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.prior_records import tabulated
from sbi_sampler.core.priors import Prior

_TABLE_CELLS = 4000


def pipeline_prior(pipeline: Any) -> Prior:
    return Prior({str(p).lower(): _marginal(p) for p in pipeline.varied_params})


def _marginal(parameter: Any) -> Any:
    prior = parameter.prior
    low, high = parameter.limits
    if isinstance(prior, kinds.UniformPrior):
        low, high = max(low, prior.a), min(high, prior.b)
    elif hasattr(prior, "lower"):
        low, high = max(low, prior.lower), min(high, prior.upper)
    if not low < high:
        raise SbiError(f"The prior of {parameter} lies outside its range in the values file.")

    match prior:
        case kinds.UniformPrior():
            if not np.isfinite(high - low):
                raise SbiError(f"{parameter} needs finite limits, or a prior that is not flat.")
            return stats.uniform(low, high - low)
        case kinds.TruncatedGaussianPrior() | kinds.GaussianPrior():
            edges = (np.array([low, high]) - prior.mu) / prior.sigma
            return stats.truncnorm(*edges, prior.mu, prior.sigma)
        case kinds.TruncatedExponentialPrior() | kinds.ExponentialPrior():
            return stats.truncexpon((high - max(low, 0)) / prior.beta, max(low, 0), prior.beta)
        case kinds.TruncatedOneoverxPrior():
            if low < 1e-300:
                raise SbiError(f"The one-over-x prior of {parameter} needs a lower limit above 0.")
            return stats.loguniform(low, high)
        case kinds.TabulatedPDF():
            # MCMC sees the table joined by straight lines, which a fine histogram follows.
            knots = prior.pdf_interp.x
            steps = np.linspace(0, 1, max(4, _TABLE_CELLS // len(knots)), endpoint=False)
            edges = np.append(knots[:-1, None] + np.diff(knots)[:, None] * steps, knots[-1])
            return tabulated(edges, prior.pdf_interp((edges[1:] + edges[:-1]) / 2))
    raise SbiError(f"The prior of {parameter}, {prior}, is of an unknown kind.")
