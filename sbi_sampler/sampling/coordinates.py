"""Coordinates in which particles look most like a Gaussian.

Where the data decide a parameter, its prior's shape only bends the posterior. Degeneracies are
often power laws, which are straight in the logarithms of positive parameters.
"""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior

_REACH, _CELLS = 8.0, 160  # in the particles' standard deviations
_WIDEST = (0.0, 0.3, 0.6, 0.85, 1.5)  # of a changed column, in the prior's standard deviations
_LEAST_SLOPE = 0.01  # of the mean slope, so that a prior's edge does not end the coordinate


@dataclass(frozen=True)
class Coordinates:
    """Some `columns` of the prior's normal space pass through lines between `knots`.

    The knots are `step` apart from `start`, and the lines at the ends go on for ever.
    """

    columns: Array
    start: Array
    step: Array
    knots: Array

    @classmethod
    def fit(cls, prior: Prior, normal: Array) -> Coordinates:
        widths = normal.std(axis=0).clip(1e-12)
        start, step = normal.mean(axis=0) - _REACH * widths, 2 * _REACH / _CELLS * widths
        theta = prior.from_normal(start + np.arange(_CELLS + 1)[:, None] * step)
        rises = np.diff(np.log(theta, out=theta, where=theta[0] > 0), axis=0)
        rises = (rises / rises.mean(axis=0).clip(1e-300)).clip(_LEAST_SLOPE)
        knots = np.cumulative_sum(rises, axis=0, include_initial=True).T

        def misfit(each: Coordinates) -> float:
            x, log_slopes = each(normal)
            scatter = np.atleast_2d(np.cov(x.T))
            return np.linalg.slogdet(scatter)[1] / 2 - log_slopes.mean()

        choices = (np.flatnonzero(widths < widest) for widest in _WIDEST)
        return min((cls(c, start[c], step[c], knots[c]) for c in choices), key=misfit)

    def __call__(self, normal: Array) -> tuple[Array, Array]:
        """The coordinates, and the logarithm of their Jacobian."""
        place, x = (normal[:, self.columns] - self.start) / self.step, normal.copy()
        cells, rows = place.clip(0, _CELLS - 1).astype(int), np.arange(len(self.columns))
        rises = np.diff(self.knots)[rows, cells]
        x[:, self.columns] = self.knots[rows, cells] + rises * (place - cells)
        return x, np.log(rises / self.step).sum(axis=1)

    def undo(self, x: Array) -> Array:
        normal = x.copy()
        for column, start, step, knots in zip(
            self.columns, self.start, self.step, self.knots, strict=True
        ):
            cells = np.searchsorted(knots[1:-1], x[:, column])
            place = cells + (x[:, column] - knots[cells]) / np.diff(knots)[cells]
            normal[:, column] = start + step * place
        return normal
