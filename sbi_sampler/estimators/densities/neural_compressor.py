"""Learned summaries, for information that lies outside the mean."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import linear_residuals
from sbi_sampler.estimators.flows.ensemble import for_each_member
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.regressor import StackedRegressor
from sbi_sampler.estimators.flows.trainers import trainer_for

_MEMBERS, _MOST_SUMMARIES = 3, 6
_LEAST_SIGMAS, _LEAST_EXPLAINED, _LEAST_NEW = 4.0, 0.03, 0.1


@dataclass(frozen=True)
class NeuralSummary:
    """The members' mean prediction, less `centre`, along the columns of `axes`.

    If it `has_power`, the logarithm of each vector's mean square comes before the predictions.
    """

    network: StackedRegressor
    weights: Array
    shares: Array
    centre: Array
    axes: Array
    has_power: bool = False

    def __call__(self, vectors: Array) -> Array:
        predictions = np.nan_to_num(for_each_member(self.network.predict, self.weights, vectors))
        values = np.tensordot(self.shares, predictions, 1)
        values = np.c_[_log_power(vectors), values] if self.has_power else values
        return (values - self.centre) @ self.axes


def fit_neural_summary(
    training: Examples, others: Examples, device: str, rng: np.random.Generator
) -> NeuralSummary | None:
    """Predict parameters from vectors, and keep the predictions that hold on the `others`.

    `conditions` are the vectors, and `x` holds first and then second moments.
    """
    outputs = training.x.shape[1]
    network = StackedRegressor(training.conditions.shape[1], outputs, _MEMBERS)
    trainer, weights = trainer_for(network, device), network.initial_weights(rng)
    trained = trainer.train(weights, training, rng, learning_rate=2e-2, patience=10)

    def attempt(factor: float) -> tuple[float, NeuralSummary, Array]:
        damped = network.damped(trained.weights, factor)
        plain = NeuralSummary(network, damped, trained.shares, np.zeros(outputs), np.eye(outputs))
        predictions = plain(others.conditions)
        return float(np.mean((predictions - others.x) ** 2)), plain, predictions

    # Where single points say nothing of their own, their weights hold only noise.
    _, plain, predictions = min(map(attempt, (1.0, 0.5, 0.0)), key=lambda tried: tried[0])
    moments = np.split(predictions - predictions.mean(axis=0), 2, axis=1)
    axes = linalg.block_diag(*(np.linalg.svd(m, full_matrices=False)[2].T for m in moments))
    # The power is the exact score of the noise's size, which a network would only approximate.
    power = _log_power(others.conditions)
    actual = others.x @ np.c_[(power - power.mean()) @ others.x, axes]
    values, axes = np.c_[power, predictions], linalg.block_diag(1.0, axes)
    centre = values.mean(axis=0)
    axes /= ((values - centre) @ axes).std(axis=0).clip(1e-12)
    useful = _informative((values - centre) @ axes, actual, len(np.unique(others.groups)))
    return replace(plain, centre=centre, axes=axes[:, useful], has_power=True) if useful else None


def _log_power(vectors: Array) -> Array:
    return np.log(np.mean(vectors**2, axis=1) + 1e-3)  # counts may all be zero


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
