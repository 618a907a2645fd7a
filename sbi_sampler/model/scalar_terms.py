"""Parts of the likelihood that the simulated data do not carry."""

from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.regression.gaussian_process import (
    GaussianProcess,
    bent,
    fit_gaussian_process,
    representatives,
)
from sbi_sampler.estimators.regression.hidden_vector import fit_hidden_vector
from sbi_sampler.simulation.table import error_at_posterior, nearest_rows, varies

_GOOD_ENOUGH, _TOLERATED_ERROR, _LEAST_BLUR = 0.03, 0.25, 2.0  # in ln L
_MOST_POINTS = 1200


@dataclass(frozen=True)
class Correction:
    """`offset`, plus a `process` that is cut at `ceiling` or, as a chi2, less half its square.

    `error` is its own, near the peak. While that is large it `is_blurred`: it is flattened in
    proportion, so that the next points land where the true peak may be.
    """

    offset: float
    process: GaussianProcess | None = None
    ceiling: float = 0.0
    error: float = 0.0
    is_chi2: bool = False
    is_blurred: bool = False

    def __call__(self, prior: Prior, theta: Tensor) -> Tensor:
        if self.process is None:
            return self.offset
        xp, values = namespace_of(theta), self.process(prior.standardise(theta))
        if self.is_chi2:
            return self.offset - xp.sum(values * values, 1) / 2
        return self.offset + xp.minimum(values[:, 0], self.ceiling)

    def surprise(self, prior: Prior, theta: Array, values: Array, depths: Array) -> float:
        """At most 1 if it predicts the `values` of points that it puts `depths` below the peak."""
        if self.process is None:
            return 0.0
        errors = self(prior, theta) - values
        return (
            error_at_posterior(errors, depths + errors.clip(max=0), len(prior)) / _TOLERATED_ERROR
        )


def fit_corrections(
    prior: Prior, theta: Array, values: Array, likelihood: BatchFunction, *, may_blur: bool = False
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
    best = Correction(offset, process, float(ceiling), float(np.sqrt(np.mean(errors**2))))
    if best.error < _GOOD_ENOUGH:
        return best
    rows, bends = representatives(remoteness, _MOST_POINTS), prior.logarithmic_bends
    forms = [None, bends] if bends.any() else [None]
    chi2 = min((_as_chi2(x[rows], values[rows], remoteness[rows], b) for b in forms), key=_error)
    if not may_blur or min(best.error, chi2.error) < _LEAST_BLUR:
        return min(best, chi2, key=_error)
    assert chi2.process
    blurred = chi2.process.times(np.eye(len(prior) + 1) * np.sqrt(_LEAST_BLUR / chi2.error))
    return replace(chi2, process=blurred, is_blurred=True)


def _error(correction: Correction) -> float:
    return correction.error


def _as_chi2(x: Array, values: Array, remoteness: Array, bends: Array | None) -> Correction:
    size, near = x.shape[1], nearest_rows(remoteness, x.shape[1])
    # The peak may lie as far above the best point as the next few lie below it.
    top = values.max() + size / 2 + 2 + np.ptp(values[near[: max(size // 2, 2)]])
    lengths = np.sqrt(2 * (top - values))
    process = fit_hidden_vector(bent(x, bends), lengths, remoteness)
    errors = (process.held_out_residuals[:, 0] * lengths)[near]
    error = float(np.sqrt(np.mean(errors**2)))
    return Correction(float(top), replace(process, bends=bends), error=error, is_chi2=True)
