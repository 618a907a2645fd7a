"""The evidence ratio and the suspiciousness of two data sets (Handley & Lemos 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import global_state_kept, seed_global_state

_DRAWS = 300
_ONE_SIGMA = (0.1587, 0.5, 0.8413)


@dataclass(frozen=True)
class Figure:
    """The median of some draws, and half the width of their central 68%."""

    value: float
    error: float

    @classmethod
    def of(cls, draws: Any) -> Figure:
        draws = np.asarray(draws, float)
        if np.isnan(draws).mean() > 0.5:
            return cls(np.nan, np.nan)
        low, middle, high = np.nanquantile(draws, _ONE_SIGMA, method="nearest")
        return cls(float(middle), float(high - low) / 2 if np.isfinite(high) else np.inf)

    def __format__(self, style: str) -> str:
        return f"{self.value:{style}} +/- {self.error:{style}}"


def nested_moments(samples: Any, rng: np.random.Generator) -> Array:
    """Draws of <ln L> and of the dimensionality, from anesthetic's nested `samples`."""
    with global_state_kept():  # anesthetic draws the volumes from it
        seed_global_state(int(rng.integers(2**31)))
        return samples.stats(_DRAWS)[["logL_P", "d_G"]].to_numpy().T


def resampled_moments(log_likelihood: Array, rng: np.random.Generator) -> Array:
    """The same from independent posterior rows, by the bootstrap."""
    resampled = rng.choice(log_likelihood, (_DRAWS, len(log_likelihood)))
    return np.array([resampled.mean(axis=1), 2 * resampled.var(axis=1)])


def statistics(log_z: Figure, moments: Array, error: float, rng: np.random.Generator) -> Any:
    """The table of draws that anesthetic takes. `error` is that of the learned log-likelihood.

    That error may be one shift across the posterior, and may follow ln L in part.
    """
    from anesthetic.samples import Samples

    sampling, shift, tilt = rng.standard_normal((3, _DRAWS))
    evidence = log_z.value + log_z.error * sampling + error * shift
    mean = moments[0] + error * shift
    dimensionality = moments[1] + error * np.sqrt(2 * moments[1].mean()) * tilt
    table = {"logZ": evidence, "D_KL": mean - evidence, "logL_P": mean, "d_G": dimensionality}
    return Samples(table)


def tension_draws(tables: Sequence[Any], dimensionality: float | None = None) -> Any:
    """anesthetic's logR, I, logS, d_G, p and sigma, from the joint `statistics` and each run's.

    A `dimensionality` takes the place of theirs.
    """
    from anesthetic.tension import tension_stats

    joint, first, second = tables
    if dimensionality is not None:
        joint = joint.assign(d_G=first["d_G"] + second["d_G"] - dimensionality)
    return tension_stats(joint, first, second)


def constrained_directions(normal: Array) -> float:
    """How much of a unit normal prior's variance the posterior rows `normal` have lost.

    Unlike the variance of ln L, it does not swell when a posterior leans on its prior.
    """
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(normal.T)))
    return float(np.sum((1 - variances).clip(0)))
