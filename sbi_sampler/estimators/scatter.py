"""The distribution of whitened residuals: Gaussian, unless held-out rows show otherwise."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.flows.backend import start_tensorflow

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.ensemble import FlowEnsemble, TrainedFlows
    from sbi_sampler.estimators.flows.maf import StackedMaf

log = logging.getLogger(__name__)

_DEPTHS = (5, 5, 4, 4, 3, 3)
# Early stopping picks lucky checkpoints, so a gain must stand well above its standard error.
_LEAST_SIGNIFICANCE = 3.0
_LEAST_GAIN = 0.005


def normal_log_prob(x: Array) -> Array:
    return -(np.sum(x * x, axis=-1) + x.shape[-1] * np.log(2 * np.pi)) / 2


@dataclass(frozen=True)
class Scatter:
    """Trained flows, or the standard normal that they start from."""

    flows: "TrainedFlows | None"
    held_out: Array

    @classmethod
    def gaussian(cls, examples: Examples) -> "Scatter":
        return cls(None, normal_log_prob(examples.x))

    def log_prob(self, x: Array, conditions: Array) -> Array:
        return self.flows.log_prob(x, conditions) if self.flows else normal_log_prob(x)


class ScatterLearner:
    """Learns the flows' fronts first and their MADEs second, keeping each only if it helps."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._ensembles: dict[tuple, tuple[StackedMaf, FlowEnsemble]] = {}

    def fit_fronts(
        self, examples: Examples, rng: np.random.Generator, start: Scatter | None = None
    ) -> Scatter:
        flow, ensemble = self._ensemble(examples, (0,) * len(_DEPTHS))
        weights = flow.initial_weights(rng, _weights(start))
        trained = ensemble.train(weights, examples, rng, learning_rate=2e-2, patience=12)
        return _better(Scatter.gaussian(examples), trained, examples.groups)

    def fit_mades(self, examples: Examples, fronts: Scatter, rng: np.random.Generator) -> Scatter:
        flow, ensemble = self._ensemble(examples, _DEPTHS)
        weights = flow.initial_weights(rng, _weights(fronts))
        trained = ensemble.train(weights, examples, rng, learning_rate=2e-3, patience=8)
        return _better(fronts, trained, examples.groups)

    def _ensemble(
        self, examples: Examples, depths: tuple[int, ...]
    ) -> "tuple[StackedMaf, FlowEnsemble]":
        shape = examples.x.shape[1], examples.conditions.shape[1], depths
        if shape not in self._ensembles:
            device = start_tensorflow(self._device)
            from sbi_sampler.estimators.flows.ensemble import FlowEnsemble
            from sbi_sampler.estimators.flows.maf import StackedMaf

            flow = StackedMaf(*shape, np.random.default_rng(0), shaped=True)
            self._ensembles[shape] = flow, FlowEnsemble(flow, device)
        return self._ensembles[shape]


def _weights(scatter: Scatter | None) -> Array | None:
    return scatter.flows.weights if scatter and scatter.flows else None


def _better(simpler: Scatter, trained: "TrainedFlows", groups: Array) -> Scatter:
    gains = trained.held_out - simpler.held_out
    tested = np.isfinite(gains)
    simulation = np.unique(groups[tested], return_inverse=True)[1]
    # One wild row under the simpler model must not hide a real gain behind a large error.
    gains = np.bincount(simulation, gains[tested].clip(max=10)) / np.bincount(simulation)
    error = gains.std() / np.sqrt(len(gains))
    log.debug(f"held-out gain {gains.mean():.3f} +/- {error:.3f}")
    if gains.mean() > max(_LEAST_SIGNIFICANCE * error, _LEAST_GAIN):
        return Scatter(trained, trained.held_out)
    return simpler
