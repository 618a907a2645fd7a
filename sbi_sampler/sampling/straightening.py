"""Straighten a bent ridge of particles, by taking products of some columns off the others.

The map keeps volumes, so it adds no Jacobian to a density.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array

_MOST_DRIVERS, _MOST_POINTS = 8, 2000
_LEAST_GAIN = 2.5  # nats for each fitted number, of which chance gives a half


@dataclass(frozen=True)
class Straightening:
    """Each step adds one of the `drivers`, and takes its products with them off the rest."""

    centre: Array
    width: Array
    drivers: Sequence[int]
    coefficients: Sequence[Array]

    @classmethod
    def fit(cls, points: Array, rng: np.random.Generator) -> Straightening:
        centre, width = points.mean(axis=0), points.std(axis=0).clip(1e-150)
        distinct = points[np.unique(points[:, 0], return_index=True)[1]]
        x = (rng.permutation(distinct)[:_MOST_POINTS] - centre) / width
        drivers: list[int] = []
        steps = []
        while len(drivers) < min(_MOST_DRIVERS, x.shape[1] - 1) and len(x) > 10 * x.shape[1] + 100:
            spreads, axes = np.linalg.eigh(x.T @ x)
            white = x @ axes / np.sqrt(spreads.clip(1e-12 * len(x)))
            rest = np.setdiff1d(np.arange(x.shape[1]), drivers)
            gains = [_gain(x, white, [*drivers, column]) for column in rest]
            if not max(gains) > _LEAST_GAIN * (len(drivers) + 1) * (len(rest) - 1):
                break
            drivers.append(int(rest[np.argmax(gains)]))
            terms = _products(x, drivers)
            basis = np.c_[terms, np.ones(len(x)), x[:, drivers]]
            coefficients = np.linalg.lstsq(basis, x)[0][: terms.shape[1] + 1]
            coefficients[:, drivers] = 0
            steps.append(coefficients)
            x = x - basis[:, : len(coefficients)] @ coefficients
        return cls(centre, width, drivers, steps)

    def __call__(self, points: Array) -> Array:
        x = (points - self.centre) / self.width
        for step in range(len(self.drivers)):
            x -= self._bend(x, step)
        return x

    def undo(self, straight: Array) -> Array:
        x = straight.copy()
        for step in reversed(range(len(self.drivers))):
            x += self._bend(x, step)
        return x * self.width + self.centre

    def _bend(self, x: Array, step: int) -> Array:
        coefficients = self.coefficients[step]
        return _products(x, self.drivers[: step + 1]) @ coefficients[:-1] + coefficients[-1]


def _products(x: Array, drivers: Sequence[int]) -> Array:
    return x[:, drivers] * x[:, drivers[-1:]]


def _gain(x: Array, white: Array, drivers: Sequence[int]) -> float:
    """In the log-likelihood of a Gaussian for the other columns, from the latest products."""
    basis = np.linalg.qr(np.c_[np.ones(len(x)), x[:, drivers], _products(x, drivers)])[0]
    correlations = np.linalg.svdvals(basis[:, len(drivers) + 1 :].T @ white)
    return float(-len(x) / 2 * np.log((1 - correlations**2).clip(1e-12)).sum())
