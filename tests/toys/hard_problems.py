"""Declared-Gaussian problems that are tight, rough, cut or have several modes.

Each theory takes rows of parameters, and gives NaN where it fails. The tests and the benchmarks
share them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from sbi_sampler import Prior, Target
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.evidence import bridge_evidence

T = np.linspace(0, 1, 80)


@dataclass(frozen=True)
class Hard:
    ranges: list
    truth: list
    sigma: float
    formula: Callable

    @cached_property
    def prior(self):
        return Prior({f"p{i}": limits for i, limits in enumerate(self.ranges)})

    def theory(self, theta):
        return self.formula(*np.atleast_2d(theta).T[:, :, None])

    @cached_property
    def data(self):
        noise = np.random.default_rng(7).standard_normal(len(T))
        return self.theory(np.array(self.truth))[0] + self.sigma * noise

    @property
    def covariance(self):
        return self.sigma**2 * np.eye(len(T))

    def log_likelihood(self, theta):
        chi2 = np.sum((self.theory(theta) - self.data) ** 2, axis=1) / self.sigma**2
        return np.nan_to_num(-chi2 / 2, nan=-np.inf)

    @cached_property
    def exact(self):
        """Samples and ln Z, from a large population on the exact likelihood."""
        target, rng = Target(self.prior, self.log_likelihood), np.random.default_rng(0)
        cold = smc.cool(target, smc.draw_from_prior(target, 6000, rng), 1.0, rng)
        draws = smc.independent_draws(target, cold, 6000, rng)
        return draws.theta, bridge_evidence(target, draws, rng).log_z


def _line(centre, width):
    return np.exp(-(((T - centre) / width) ** 2) / 2)


def _decay(height, rate, level):
    return height * np.exp(-rate * T) + level


def _unless(fails, values):
    return np.where(fails, np.nan, values)


DECAY = [(0.2, 5), (0.5, 12), (-1, 1)]

PROBLEMS = {
    "swapped lines": Hard(
        [(0.1, 0.9), (0.1, 0.9), (0.5, 2), (0.5, 2), (0.05, 0.2)],
        [0.3, 0.65, 1.0, 1.4, 0.1],
        0.01,
        lambda a, b, first, second, width: first * _line(a, width) + second * _line(b, width),
    ),
    "two phases": Hard(
        [(0.3, 3), (0, 10), (5, 12), (-1, 1)],
        [1.2, 1.5, 8.0, 0.1],
        0.01,
        lambda height, phase, rate, level: height * np.sin(rate * T + phase) + level,
    ),
    "either tilt": Hard(
        [(-1.5, 1.5), *DECAY],
        [0.9, 2.0, 4.0, 0.2],
        0.003,
        lambda tilt, *rest: _decay(*rest) * (1 + np.cos(tilt) * np.sin(9 * T)),
    ),
    "flat for most of its prior": Hard(
        [(-2, 3), (2, 60), (0.1, 10), (-1, 1)],
        [0.4, 20.0, 1.5, 0.0],
        0.005,
        lambda centre, slope, height, level: height * special.expit(slope * (T - centre)) + level,
    ),
    "far out in its prior": Hard([stats.norm(0, 0.05), *DECAY[1:]], [1.5, 4.0, 0.2], 0.01, _decay),
    "slanted jump": Hard(
        DECAY,
        [2.0, 4.0, 0.2],
        0.05,
        lambda a, b, c: _decay(a, b, c) + 0.015 * (a * b > 8) * np.cos(12 * T),
    ),
    "strong jitter": Hard(
        DECAY,
        [2.0, 4.0, 0.2],
        0.05,
        lambda a, b, c: _decay(a, b, c) + 0.008 * np.sin(1e5 * (a + 3 * b + 7 * c) * (1 + T)),
    ),
    "hole": Hard(
        [*DECAY, (-1, 1), (-1, 1)],
        [2.0, 4.0, 0.2, 0.0, 0.0],
        0.05,
        lambda a, b, c, d, e: _unless(
            np.hypot(d - 0.02, e) < 0.018, _decay(a, b, c) + d * np.sin(20 * T) + e * np.cos(20 * T)
        ),
    ),
    "slanted edge": Hard(
        DECAY, [1.99, 4.0, 0.2], 0.05, lambda a, b, c: _unless(a * b + c > 8.2, _decay(a, b, c))
    ),
}
