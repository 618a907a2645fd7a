"""The distribution of whitened residuals: Gaussian, unless held-out rows show otherwise."""

import logging
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.storage.archive import unsaved
from sbi_sampler.estimators.flows.ensemble import Ensemble
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.trainers import trainer_for

log = logging.getLogger(__name__)

# Early stopping picks lucky checkpoints, so a gain must stand well above its standard error.
_LEAST_SIGNIFICANCE = 3.0
_LEAST_GAIN = 0.005
_STEP = 0.02  # long enough for single precision


@dataclass(frozen=True)
class Scatter:
    """Trained flows, or the standard normal that they start from."""

    flows: Ensemble | None
    held_out: Array = unsaved()

    @classmethod
    def gaussian(cls, examples: Examples) -> Scatter:
        return cls(None, normal_log_prob(examples.x))

    def log_prob(self, x: Tensor, conditions: Tensor) -> Tensor:
        return self.flows.log_prob(x, conditions) if self.flows else normal_log_prob(x)

    def member_log_probs(self, x: Array, conditions: Array) -> Array:
        return (
            self.flows.member_log_probs(x, conditions) if self.flows else normal_log_prob(x)[None]
        )

    def score(self, x: Array, conditions: Array) -> Array:
        """The gradient of the log-density in `x`."""
        changes = [
            self.log_prob(x + step, conditions) - self.log_prob(x - step, conditions)
            for step in _STEP * np.eye(x.shape[1])
        ]
        return np.nan_to_num(np.column_stack(changes) / (2 * _STEP), posinf=0.0, neginf=0.0)


@dataclass(frozen=True)
class Stage:
    """One stage of training, with a member for each of `depths`."""

    depths: tuple[int, ...]
    rate: float
    patience: int

    def fit(self, rows: Examples, start: Scatter, device: str, rng: np.random.Generator) -> Scatter:
        """Train from the fronts of `start`. MADEs must beat those, and fronts a Gaussian."""
        sizes = rows.x.shape[1], rows.conditions.shape[1]
        # The same orders in every round and run, so that they compile once.
        flow = StackedMaf.random(*sizes, self.depths, np.random.default_rng(0), shaped=True)
        weights = flow.initial_weights(rng, start.flows.weights if start.flows else None)
        trainer = trainer_for(flow, device)
        trained = trainer.train(weights, rows, rng, learning_rate=self.rate, patience=self.patience)
        return _better(start if any(self.depths) else Scatter.gaussian(rows), trained, rows.groups)


FRONTS = Stage((0, 0, 0, 0, 0, 0), rate=2e-2, patience=12)
MADES = Stage((5, 5, 4, 4, 3, 3), rate=2e-3, patience=8)


def _better(simpler: Scatter, trained: Ensemble, groups: Array) -> Scatter:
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
