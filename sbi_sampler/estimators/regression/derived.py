"""Predict derived parameters, and measure the error on simulations that were held out."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.regression.gaussian_process import condition, fit_gaussian_process

_FOLDS = 5
_MOST_POINTS = 400
_MOST_KERNELS = 16


def predict_derived(
    x: Array, values: Array, remoteness: Array, points: Array
) -> tuple[Array, Array]:
    """Each column of `values` at `points`, and its root-mean-square error near the posterior."""
    predictions = np.full((len(points), values.shape[1]), np.nan)
    errors = np.full(values.shape[1], np.nan)
    rows = np.sort(np.argsort(remoteness, kind="stable")[:_MOST_POINTS])
    x, values, remoteness = x[rows], values[rows], remoteness[rows]
    near = remoteness <= max(np.median(remoteness), x.shape[1])

    # A column that is missing near the posterior cannot be filled there.
    usable = np.isfinite(values[near]).all(axis=0)
    fixed = usable & (np.ptp(np.nan_to_num(values[near]), axis=0) == 0)
    predictions[:, fixed], errors[fixed] = values[near][0, fixed], 0.0

    varying = np.flatnonzero(usable & ~fixed)
    for columns in (
        np.array_split(varying, min(len(varying), _MOST_KERNELS)) if len(varying) else []
    ):
        rows = np.flatnonzero(np.isfinite(values[:, columns]).all(axis=1))
        centre, scale = values[near][:, columns].mean(axis=0), values[near][:, columns].std(axis=0)
        # To follow more digits the kernel would shorten, and extrapolate worse.
        y = ((values[np.ix_(rows, columns)] - centre) / scale).round(4)
        tested = near[rows] & (np.cumsum(near[rows]) % _FOLDS == 1)
        kept = rows[~tested]
        trial = fit_gaussian_process(x[kept], y[~tested], remoteness[kept], noisy=False)
        errors[columns] = scale * np.sqrt(
            np.mean((trial(x[rows[tested]]) - y[tested]) ** 2, axis=0)
        )
        process = condition(trial.kernel, x[rows], y, remoteness[rows], noisy=False)
        predictions[:, columns] = centre + scale * process(points)
    return predictions, errors
