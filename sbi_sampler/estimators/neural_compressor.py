"""Learned summaries, for information that lies outside the mean."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.covariance import linear_residuals
from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.flows.backend import start_tensorflow

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.ensemble import FlowEnsemble

_MEMBERS, _MOST_SUMMARIES = 3, 6
_LEAST_SIGMAS, _LEAST_EXPLAINED, _LEAST_NEW = 4.0, 0.03, 0.1


class NeuralCompressor:
    """Predicts parameters from vectors, and keeps the predictions that hold on other rows."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._ensemble: FlowEnsemble | None = None

    def fit(
        self, training: Examples, others: Examples, rng: np.random.Generator
    ) -> BatchFunction | None:
        """`conditions` are the vectors, and `x` holds first and then second moments."""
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
        moments = np.split(predictions - centre, 2, axis=1)
        axes = linalg.block_diag(*(np.linalg.svd(m, full_matrices=False)[2].T for m in moments))
        predicted = (predictions - centre) @ axes
        spreads = predicted.std(axis=0).clip(1e-12)
        useful = _informative(predicted / spreads, others.x @ axes, len(np.unique(others.groups)))
        if not useful:
            return None
        return lambda vectors: (predict(vectors) - centre) @ (axes / spreads)[:, useful]


def _informative(predicted: Array, actual: Array, simulations: int) -> list[int]:
    """Columns that add to those before them.

    One that is a function of others would only give the flows a thin, curved density to learn.
    """
    least = max(_LEAST_SIGMAS / np.sqrt(simulations), np.sqrt(_LEAST_EXPLAINED))
    useful: list[int] = []
    for column in range(predicted.shape[1]):
        earlier = np.arcsinh(predicted[:, useful])
        products = (earlier[:, :, None] * earlier[:, None]).reshape(len(earlier), -1)
        curves = np.hstack([earlier, products, earlier**3, earlier**4])
        new, unexplained = linear_residuals(
            curves, np.c_[predicted[:, column], actual[:, column]]
        ).T
        agreement = np.mean(new * unexplained) > least * new.std() * unexplained.std()
        if agreement and new.var() > _LEAST_NEW and len(useful) < _MOST_SUMMARIES:
            useful.append(column)
    return useful
