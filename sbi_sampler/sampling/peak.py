"""The maximum of a posterior."""

import numpy as np
from scipy import optimize

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import Target

_STEP = 1e-2  # in posterior widths: long enough for a single-precision likelihood


def find_peak(target: Target, samples: Array, log_likelihood: Array) -> Array:
    """Climb from the best of `samples`, staying within the range that they span."""
    start = samples[np.argmax(log_likelihood + target.prior.log_prob(samples))]
    width = samples.std(axis=0).clip(np.finfo(float).tiny)
    low, high = samples.min(axis=0), samples.max(axis=0)
    stencil = _STEP * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])

    def descent(offset: Array) -> tuple[float, Array]:
        theta = np.clip(start + (offset + stencil) * width, low, high)
        values = np.nan_to_num(
            target.log_likelihood(theta) + target.prior.log_prob(theta), neginf=-1e30
        )
        ahead, behind = values[1:].reshape(2, -1)
        return -values[0], (behind - ahead) / (2 * _STEP)

    bounds = optimize.Bounds((low - start) / width, (high - start) / width)
    options = {"maxfun": 40, "ftol": 1e-6}
    result = optimize.minimize(descent, 0 * start, jac=True, bounds=bounds, options=options)
    return np.clip(start + result.x * width, low, high)
