"""Simulators with many kinds of noise, each with its exact likelihood.

The tests and the benchmarks share them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from sbi_sampler import Prior, Target
from sbi_sampler.sampling import smc

T = np.linspace(0, 1, 48)
DECAY = [(0.5, 4), (1, 8), (-0.5, 1)]
TRUTH = [2.0, 4.0, 0.2]
CHAIN = 0.7 ** np.abs(np.subtract.outer(np.arange(len(T)), np.arange(len(T))))
MIXING = np.linalg.cholesky(CHAIN)
SHUFFLED = np.random.default_rng(0).permutation(T)


@dataclass(frozen=True)
class BlackBox:
    """`draw(mean, rng)` and `log_density(data, mean)` are of the noise about `mean(*theta)`."""

    mean: Callable
    draw: Callable
    log_density: Callable
    ranges: tuple = tuple(DECAY)
    truth: tuple = tuple(TRUTH)
    is_positive: bool = False

    @cached_property
    def prior(self):
        return Prior({f"p{i}": limits for i, limits in enumerate(self.ranges)})

    def simulate(self, theta, rng):
        return np.asarray(self.draw(self.mean(*theta), rng), float)

    @cached_property
    def data(self):
        return self.simulate(self.truth, np.random.default_rng(3))

    def approximate(self, theta, rng):
        """A cheap stand-in. It is a sigma off in the first parameter, with 30% more scatter."""
        mean = self.mean(*theta + self._bias)
        noisy = self.draw(mean, rng)
        return mean * (noisy / mean) ** 1.3 if self.is_positive else mean + 1.3 * (noisy - mean)

    @cached_property
    def _bias(self):
        return np.linalg.cholesky(np.cov(self.exact.T))[:, 0]

    def log_likelihood(self, theta):
        return self.log_density(self.data, self.mean(*theta.T[:, :, None])).sum(axis=1)

    @cached_property
    def exact(self):
        """Bounded noise rules out nearly all of the prior, so a Gaussian leads the way in."""

        def softened(theta):
            gaps = np.sum((self.mean(*theta.T[:, :, None]) - self.data[: self._size]) ** 2, axis=1)
            values = self.log_likelihood(theta)
            return np.where(np.isfinite(values), values, -100 * (1 + gaps))

        target, rng = Target(self.prior, softened), np.random.default_rng(0)
        cold = smc.cool(target, smc.draw_from_prior(target, 6000, rng), 1.0, rng)
        return smc.independent_draws(target, cold, 6000, rng).theta

    @property
    def _size(self):
        return len(self.mean(*self.truth))


def decay(height, rate, level, at=T):
    return height * np.exp(-rate * at) + level


def additive(noise, mean=decay):
    return BlackBox(
        mean,
        lambda mean, rng: mean + noise.rvs(len(T), random_state=rng),
        lambda data, mean: noise.logpdf(data - mean),
    )


def mixture(weights, centres, sigmas):
    def draw(mean, rng):
        chosen = rng.choice(len(weights), len(T), p=weights)
        return mean + rng.normal(np.take(centres, chosen), np.take(sigmas, chosen))

    def log_density(data, mean):
        terms = stats.norm.logpdf((data - mean)[..., None], centres, sigmas)
        return special.logsumexp(terms, axis=-1, b=weights)

    return BlackBox(decay, draw, log_density)


def _mass_function(height, rate, level):
    return 10 ** (3 + height - 1.5 * rate * T - 2 * level * T**2)


def _white(residuals):
    return residuals @ np.linalg.inv(MIXING).T


BLACK_BOXES = {
    "counts over decades": BlackBox(
        _mass_function, lambda mean, rng: rng.poisson(mean), stats.poisson.logpmf
    ),
    "clustered counts": BlackBox(
        lambda *theta: 20 * (decay(*theta) + 0.6),
        lambda mean, rng: rng.negative_binomial(5, 5 / (5 + mean)),
        lambda data, mean: stats.nbinom.logpmf(data, 5, 5 / (5 + mean)),
    ),
    "detections": BlackBox(
        lambda *theta: special.expit(2 * decay(*theta) - 1.5),
        lambda mean, rng: rng.binomial(10, mean),
        lambda data, mean: stats.binom.logpmf(data, 10, mean),
    ),
    "outliers": mixture([0.9, 0.1], [0, 0], [0.05, 2.0]),
    "two populations": mixture([0.6, 0.4], [-0.12, 0.18], [0.06, 0.08]),
    "bounded": additive(stats.beta(3, 3, -0.2, 0.4)),
    "skewed and unordered": additive(
        stats.gumbel_r(0, 0.08), lambda *theta: decay(*theta, at=SHUFFLED)
    ),
    "correlated lognormal": BlackBox(
        lambda *theta: decay(*theta) + 0.6,
        lambda mean, rng: mean * np.exp(0.2 * MIXING @ rng.standard_normal(len(T))),
        lambda data, mean: stats.norm.logpdf(_white(np.log(data / mean)) / 0.2),
        is_positive=True,
    ),
    "mixed heavy tails": BlackBox(
        decay,
        lambda mean, rng: mean + 0.05 * MIXING @ rng.standard_t(3, len(T)),
        lambda data, mean: stats.t.logpdf(_white(data - mean) / 0.05, 3),
    ),
    "correlation only": BlackBox(
        lambda memory, scale: np.concatenate(np.broadcast_arrays(np.atleast_1d(memory), scale), -1),
        lambda mean, rng: mean[1] * _autoregressive(mean[0], rng),
        lambda data, mean: np.c_[
            stats.norm.logpdf(data[0], 0, mean[:, 1]),
            stats.norm.logpdf(
                data[1:], mean[:, :1] * data[:-1], mean[:, 1:] * np.sqrt(1 - mean[:, :1] ** 2)
            ),
        ],
        ((-0.8, 0.8), (0.5, 2)),
        (0.4, 1.2),
    ),
}


def _autoregressive(memory, rng):
    values = rng.standard_normal(len(T))
    for i in range(1, len(T)):
        values[i] = memory * values[i - 1] + np.sqrt(1 - memory**2) * values[i]
    return values
