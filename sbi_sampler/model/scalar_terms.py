"""Parts of the likelihood that the simulated data do not carry."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.regression.gaussian_process import GaussianProcess, fit_gaussian_process
from sbi_sampler.simulation.table import nearest_rows, varies


@dataclass(frozen=True)
class Correction:
    """`offset`, plus a `process` that is cut at `ceiling`. `error` is its own, near the peak."""

    offset: float
    process: GaussianProcess | None = None
    ceiling: float = 0.0
    error: float = 0.0

    def __call__(self, prior: Prior, theta: Tensor) -> Tensor:
        if self.process is None:
            return self.offset
        values = self.process(prior.standardise(theta))[:, 0]
        return self.offset + namespace_of(theta).minimum(values, self.ceiling)


def fit_corrections(
    prior: Prior, theta: Array, values: Array, likelihood: BatchFunction
) -> Correction:
    """A model of the `values` that the pipeline adds to the `likelihood` of the simulated data."""
    total = likelihood(theta) + values
    offset = float(values[np.argmax(total)])
    if not varies(values, total):
        return Correction(offset)
    x, y = prior.standardise(theta), (values - offset)[:, None]
    remoteness = (total.max() - total).clip(0, 1e12)
    process = fit_gaussian_process(x, y, remoteness, noisy=False)
    errors = process.held_out_residuals[nearest_rows(remoteness, len(prior))]
    # Far from the points, the model must not promise more than the pipeline could give.
    ceiling = y.max() + max(np.ptp(y), 1.0)
    return Correction(offset, process, float(ceiling), float(np.sqrt(np.mean(errors**2))))
