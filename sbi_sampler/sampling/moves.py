"""Metropolis proposals for many particles at once."""

import numpy as np

from sbi_sampler.core.arrays import Array, log_sum_exp
from sbi_sampler.core.priors import Prior
from sbi_sampler.sampling.coordinates import Coordinates
from sbi_sampler.sampling.mixture import StudentMixture
from sbi_sampler.sampling.straightening import Straightening

_WANTED_ACCEPTANCE = 0.35


class Moves:
    """Each keeps a mixture that is fitted to `others`, once their ridges are straightened.

    Independent jumps pass between modes. Turns about one component go far in many dimensions, and
    short ones follow thin ridges.
    """

    def __init__(
        self, prior: Prior, particles: Array, others: Array, rng: np.random.Generator
    ) -> None:
        self._rng, self._coordinates = rng, Coordinates.fit(prior, others)
        others = self._coordinates(others)[0]
        self._straightening = Straightening.fit(others, rng)
        self._mixture = StudentMixture.fit(self._straightening(others), rng)
        particles, log_slopes = self._coordinates(particles)
        self._here = self._straightening(particles)
        self._levels = self._mixture.component_log_probs(self._here) + log_slopes
        self._angle, self._jumping = 0.6, 0.5

    def propose(self) -> tuple[Array, Array]:
        """A point for each particle, and the logarithm of the odds of the way back."""
        rng, mixture, here = self._rng, self._mixture, self._here
        jumps, there = rng.random(len(here)) < self._jumping, np.empty_like(here)
        angles = self._angle * np.exp(0.7 * rng.standard_normal(np.sum(~jumps)))
        angles *= np.where(rng.random(len(angles)) < 0.15, 0.15, 1.0)  # where the fit is poor
        there[jumps] = mixture.sample(int(jumps.sum()), rng)
        there[~jumps] = mixture.turn(
            here[~jumps], self._levels[:, ~jumps], angles.clip(max=np.pi / 2), rng
        )
        normal = self._coordinates.undo(self._straightening.undo(there))
        levels = mixture.component_log_probs(there) + self._coordinates(normal)[1]
        self._proposed = jumps, there, levels
        return normal, log_sum_exp(self._levels, 0) - log_sum_exp(levels, 0)

    def settle(self, accepted: Array) -> None:
        jumps, there, levels = self._proposed
        self._here[accepted], self._levels[:, accepted] = there[accepted], levels[:, accepted]
        turned, jumped = (accepted[kind].sum() / (kind.sum() or 1) for kind in (~jumps, jumps))
        self._angle = min(self._angle * np.exp(1.5 * (turned - _WANTED_ACCEPTANCE)), 1.0)
        self._jumping = float(np.clip(3 * jumped, 0.15, 0.8))
