"""Is there anything for a flow to learn? Score tests of residuals against a standard normal.

They take milliseconds, where loading TensorFlow and compiling the flows takes many seconds.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import special, stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import second_moment, symmetric_power
from sbi_sampler.estimators.flows.examples import Examples

_MOST_ROWS = 30_000
_MOST_DIMENSIONS_FOR_PRODUCTS = 48
_LEAST_SIGMAS = 4.0
_LEAST_GAIN = 0.01  # nats a row


def departs_from_gaussian(examples: Examples) -> bool:
    """Whether residuals are skewed, have odd tails, or depend on their conditions."""
    examples = examples.latest(_MOST_ROWS)
    residuals = examples.x - examples.x.mean(axis=0)
    residuals = residuals @ symmetric_power(second_moment(residuals), -0.5)
    return any(
        _is_significant(*statistic, len(residuals))
        for statistic in _statistics(residuals, examples.conditions)
    )


def depends_on(residuals: Array, conditions: Array) -> bool:
    """Whether long vectors' mean, size, skew or neighbours' correlation follows the conditions.

    Residuals are replaced by their normal scores, so that heavy tails alone do not count.
    """
    scores = special.ndtri((stats.rankdata(residuals, axis=0) - 0.5) / len(residuals))
    for values in (scores, scores**2, scores**3 - 3 * scores, scores * np.roll(scores, 1, axis=1)):
        for columns in (values, values.sum(axis=1, keepdims=True)):
            standard = columns / columns.std(axis=0).clip(1e-12)
            for basis in _bases(conditions):
                if _is_significant(*_projected(standard, basis), len(residuals)):
                    return True
    return False


def _is_significant(chi2: float, terms: int, rows: int) -> bool:
    chance = _LEAST_SIGMAS * np.sqrt(2 * terms) + _LEAST_SIGMAS**2 / 2
    return bool(chi2 - terms > max(chance, 2 * rows * _LEAST_GAIN))


def _statistics(residuals: Array, conditions: Array) -> Iterator[tuple[float, int]]:
    """Sums of squares that follow chi2 under the Gaussian, with their degrees of freedom."""
    count, size = residuals.shape
    hermite = hermevander(residuals, 4) / np.sqrt(special.factorial(np.arange(5)))
    radial = hermite[..., 2].sum(axis=1, keepdims=True) / np.sqrt(size)
    bases = _bases(conditions)
    for order in (3, 4):
        yield _projected(hermite[..., order], np.ones((count, 1)) / np.sqrt(count))
    for basis in bases:
        for values in (hermite[..., 1], hermite[..., 2], hermite[..., 3], radial):
            yield _projected(values, basis)

    # Mardia's kurtosis and skewness, which do not depend on the axes.
    kurtosis = np.mean(np.sum(residuals**2, axis=1) ** 2) - size * (size + 2)
    yield float(count * kurtosis**2 / (8 * size * (size + 2))), 1
    if size <= _MOST_DIMENSIONS_FOR_PRODUCTS:
        pairs = size * (size + 1) // 2
        yield _products(residuals, residuals) / (6 * count), pairs * (size + 2) // 3
        for basis in bases:
            yield _products(residuals, basis) / 2, pairs * basis.shape[1]


def _bases(conditions: Array) -> tuple[Array, Array]:
    return _orthonormal(conditions), _orthonormal((conditions - conditions.mean(axis=0)) ** 2)


def _projected(values: Array, basis: Array) -> tuple[float, int]:
    return float(np.sum((basis.T @ values) ** 2)), basis.shape[1] * values.shape[1]


def _products(residuals: Array, columns: Array) -> float:
    return float(sum(np.sum(((residuals.T * column) @ residuals) ** 2) for column in columns.T))


def _orthonormal(columns: Array) -> Array:
    basis, spreads, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    return basis[:, spreads > 1e-8 * spreads[0]]
