"""A heavy-tailed mixture fitted to particles, to propose from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array, log_sum_exp

_DEGREES_OF_FREEDOM = 12.0
_MOST_COMPONENTS = 12
_MOST_FITTED_POINTS = 3000
_ITERATIONS = 12


@dataclass(frozen=True)
class StudentMixture:
    weights: Array
    means: Array
    factors: Array

    @classmethod
    def fit(cls, points: Array, rng: np.random.Generator) -> StudentMixture:
        """Expectation-maximisation, with each covariance drawn slightly towards the overall one."""
        points = points[rng.permutation(len(points))[:_MOST_FITTED_POINTS]]
        size, dimensions = points.shape
        overall = np.atleast_2d(np.cov(points.T)) + 1e-20 * np.eye(dimensions)
        overall += 1e-10 * np.diag(np.diag(overall))
        count = int(np.clip(size // (20 * dimensions), 1, _MOST_COMPONENTS))
        factors = np.tile(np.linalg.cholesky(overall), (count, 1, 1))
        mixture = cls(np.full(count, 1 / count), points[:count], factors)
        for _ in range(_ITERATIONS):
            shares = special.softmax(mixture.component_log_probs(points), axis=0) + 1e-12
            totals = shares.sum(axis=1)
            means = shares @ points / totals[:, None]
            centred = points - means[:, None]
            scatter = (centred * shares[..., None]).transpose(0, 2, 1) @ centred
            pull = dimensions / (1 + totals[:, None, None] / dimensions)
            covariances = (scatter + pull * overall) / (totals[:, None, None] + pull)
            mixture = cls(totals / totals.sum(), means, np.linalg.cholesky(covariances))
        return mixture

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self.weights), size, p=self.weights)
        points = rng.standard_normal((size, self.means.shape[1]))
        points /= np.sqrt(rng.chisquare(_DEGREES_OF_FREEDOM, (size, 1)) / _DEGREES_OF_FREEDOM)
        for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            rows = chosen == component
            points[rows] = mean + points[rows] @ factor.T
        return points

    def turn(
        self, points: Array, log_probs: Array, angles: Array, rng: np.random.Generator
    ) -> Array:
        """A Crank-Nicolson step, which keeps this mixture. `log_probs` are by component."""
        chosen = np.argmax(log_probs + rng.gumbel(size=log_probs.shape), axis=0)
        steps = np.sin(angles)[:, None] * rng.standard_normal(points.shape)
        steps /= np.sqrt(rng.chisquare(_DEGREES_OF_FREEDOM + points.shape[1], (len(points), 1)))
        for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
            rows = chosen == component
            white = (points[rows] - mean) @ self._whitenings[component]
            scales = np.sqrt(_DEGREES_OF_FREEDOM + np.sum(white**2, axis=1, keepdims=True))
            white = np.cos(angles[rows, None]) * white + scales * steps[rows]
            steps[rows] = mean + white @ factor.T
        return steps

    @cached_property
    def _whitenings(self) -> Array:
        return np.linalg.inv(self.factors).mT

    def log_prob(self, points: Array) -> Array:
        return log_sum_exp(self.component_log_probs(points), 0)

    def component_log_probs(self, points: Array) -> Array:
        white = (points - self.means[:, None]) @ self._whitenings
        distance = np.einsum("cnd,cnd->cn", white, white) / _DEGREES_OF_FREEDOM
        log_volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)
        exponent = (_DEGREES_OF_FREEDOM + points.shape[1]) / 2
        log_volume += special.gammaln(_DEGREES_OF_FREEDOM / 2) - special.gammaln(exponent)
        log_volume += points.shape[1] / 2 * np.log(np.pi * _DEGREES_OF_FREEDOM)
        return (np.log(self.weights) - log_volume)[:, None] - exponent * np.log1p(distance)
