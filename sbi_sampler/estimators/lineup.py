"""Each held-out simulation picks its own parameters from a line-up of the others'.

That needs no normalisation, and holds wherever the parameters were drawn from, so it compares
likelihoods of any kind. A lower loss is a posterior that is nearer the true one, by as many nats.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, special, stats

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import linear_residuals, second_moment, symmetric_power
from sbi_sampler.estimators.densities.density import Density

_CANDIDATES, _CHUNK = 48, 32
_WORST_LOSS = 8.0  # so that one wild row cannot outvote the rest
_WAVES = 8
_LEAST_SIGMAS = 4.5


@dataclass(frozen=True)
class LineUp:
    """`log_chances` is (candidates, simulations), and `candidates` says which rows they are.

    The first candidate is always the right one.
    """

    log_chances: Array
    candidates: Array

    @classmethod
    def of(cls, density: Density, summaries: Array, theta: Array) -> LineUp:
        """Rows with the same parameters must lie far apart."""
        count, distinct = len(theta), len(np.unique(theta, axis=0))
        candidates = (np.arange(count) + np.arange(min(_CANDIDATES, distinct))[:, None]) % count
        each = len(candidates)

        def at_candidates(rows: Array) -> Array:
            points = theta[candidates[:, rows].T.ravel()]
            return density.log_prob(np.repeat(summaries[rows], each, axis=0), points)

        chunks = np.array_split(np.arange(count), 1 + count // _CHUNK)
        logits = np.concatenate(list(map(at_candidates, chunks))).reshape(count, each).T
        logits = np.nan_to_num(logits, nan=-1e30, neginf=-1e30)
        return cls(special.log_softmax(logits, axis=0), candidates)

    @cached_property
    def losses(self) -> Array:
        return np.minimum(-self.log_chances[0], _WORST_LOSS)

    @cached_property
    def surprises(self) -> Array:
        """Each loss less what was expected. Their mean is above zero if it is overconfident."""
        return np.sum(np.exp(self.log_chances) * self.log_chances, axis=0) - self.log_chances[0]

    def overconfidence(self) -> float:
        """About the share by which ln L is too steep, or 0 if chance could explain it."""
        values, chances = self.surprises.clip(max=2 * _WORST_LOSS), np.exp(self.log_chances)
        levels = self.log_chances.clip(-100)
        spread = np.sum(chances * levels**2, axis=0) - np.sum(chances * levels, axis=0) ** 2
        is_real = abs(values.mean()) > (_LEAST_SIGMAS - 1) * values.std() / np.sqrt(len(values))
        return float(is_real * values.mean() / max(spread.mean(), 1e-9))

    def lost_share(self, x: Array, vectors: Array) -> float:
        """How much of the posterior's variance, in its worst direction, the raw `vectors` explain.

        It is 0 if chance could explain that. `x` holds the parameters.
        """
        means = np.einsum("cs,csp->sp", np.exp(self.log_chances), x[self.candidates])
        errors = (x - means) @ symmetric_power(second_moment(x - means), -0.5)
        known = (means - means.mean(axis=0)) / means.std(axis=0).clip(1e-12)
        shares = [
            _explained(errors, linear_residuals(np.c_[known, known**2], features))
            for features in _features(vectors)
            if features.shape[1] + 2 * x.shape[1] < len(x) / 3
        ]
        return max(shares, default=0.0)


def _features(vectors: Array) -> list[Array]:
    """Each point's rank, its size and its likeness to the next, singly and as smooth sums."""
    scores = special.ndtri((stats.rankdata(vectors, axis=0) - 0.5) / len(vectors))
    kinds = [np.tanh(scores), np.abs(scores), np.tanh(scores * np.roll(scores, 1, axis=1))]
    return [*kinds, *(fft.dct(kind)[:, :_WAVES] for kind in kinds)]


def _explained(errors: Array, features: Array) -> float:
    basis, spreads, _ = np.linalg.svd(features, full_matrices=False)
    basis = basis[:, spreads > 1e-8 * max(spreads[0], 1.0)]
    found, leverages = basis.T @ errors, np.sum(basis**2, axis=1, keepdims=True)
    # Less each row's product with itself, which is all that chance gives on average.
    excess = found.T @ found - errors.T @ (leverages * errors)
    values, axes = np.linalg.eigh(excess)
    along = basis * (errors @ axes[:, -1:])
    variance = 2 * (np.sum((along.T @ along) ** 2) - np.sum(np.sum(along**2, axis=1) ** 2))
    by_chance = np.sqrt(max(variance, 0.0)) * (np.sqrt(2 * len(values)) - np.sqrt(2))
    chance_only = by_chance + 2 * len(values) + _LEAST_SIGMAS * (np.sqrt(max(variance, 0.0)) + 3)
    return float((values[-1] - by_chance) / len(errors)) if values[-1] > chance_only else 0.0
