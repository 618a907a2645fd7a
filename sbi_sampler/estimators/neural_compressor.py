"""Learned summaries, for information that lies outside the mean."""

from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.flows.backend import start_tensorflow

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.ensemble import FlowEnsemble

_MEMBERS, _MOST_SUMMARIES = 3, 6
_LEAST_SIGMAS, _LEAST_EXPLAINED = 4.0, 0.03


class NeuralCompressor:
    """Predicts `targets` from vectors, and keeps the combinations that it predicts on other rows."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._ensemble: FlowEnsemble | None = None

    def fit(
        self, training: Examples, others: Examples, rng: np.random.Generator
    ) -> BatchFunction | None:
        """In both sets, `x` holds the targets and `conditions` the vectors."""
        device = start_tensorflow(self._device)
        from sbi_sampler.estimators.flows.ensemble import FlowEnsemble
        from sbi_sampler.estimators.flows.regressor import StackedRegressor

        outputs = training.x.shape[1]
        network = StackedRegressor(training.conditions.shape[1], outputs, _MEMBERS)
        self._ensemble = self._ensemble or FlowEnsemble(network, device)
        weights = network.initial_weights(rng)
        trained = self._ensemble.train(weights, training, rng, learning_rate=5e-3, patience=10)

        def predict(vectors: Array) -> Array:
            return trained.score(np.zeros((len(vectors), outputs)), vectors)  # the Gaussian's mean

        predictions = predict(others.conditions)
        centre = predictions.mean(axis=0)
        axes = np.linalg.svd(predictions - centre, full_matrices=False)[2][:_MOST_SUMMARIES].T
        predicted, actual = (predictions - centre) @ axes, (others.x - others.x.mean(axis=0)) @ axes
        spreads = predicted.std(axis=0).clip(1e-12)
        correlation = np.mean(predicted * actual, axis=0) / spreads / actual.std(axis=0).clip(1e-12)
        chance = _LEAST_SIGMAS / np.sqrt(len(np.unique(others.groups)))
        useful = correlation > max(chance, np.sqrt(_LEAST_EXPLAINED))
        if not useful.any():
            return None
        return lambda vectors: (predict(vectors) - centre) @ (axes / spreads)[:, useful]
