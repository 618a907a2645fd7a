"""Linear summaries, followed by a network's summaries of what they discard."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.densities.neural_compressor import NeuralSummary
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.noise import GaussianNoise

MOST_NUMBERS = 2**24  # in the rows that train or test the network


@dataclass(frozen=True)
class Discarded:
    """The part of a vector that is across the columns of `signal`.

    Points are only rescaled: an estimated covariance would whiten its own rows too well.
    """

    mean: Array
    sigma: Array
    signal: Array

    @classmethod
    def by(cls, summary: LinearSummary, noise: GaussianNoise) -> Discarded:
        sigma = np.sqrt(np.diag(noise.covariance))
        signal = np.linalg.qr((summary.weights @ noise.covariance / sigma).T)[0]
        return cls(summary.mean, sigma, signal)

    def __call__(self, vectors: Array) -> Array:
        standard = (vectors - self.mean) / self.sigma
        return standard - standard @ self.signal @ self.signal.T


@dataclass(frozen=True)
class ExtendedSummary:
    """The `linear` summaries, and then the `network`'s of what they discard."""

    linear: LinearSummary
    discarded: Discarded
    network: NeuralSummary

    def __call__(self, vectors: Array) -> Array:
        return np.concatenate([self.linear(vectors), self.learned(vectors)], axis=-1)

    def learned(self, vectors: Array) -> Array:
        rows = vectors.reshape(-1, vectors.shape[-1])
        chunks = np.array_split(rows, 1 + rows.size // MOST_NUMBERS)
        values = np.vstack([self.network(self.discarded(chunk)) for chunk in chunks])
        return values.reshape(*vectors.shape[:-1], -1)
