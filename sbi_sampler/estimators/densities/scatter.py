"""The distribution of whitened residuals: Gaussian, unless held-out rows show otherwise."""

import functools
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor
from sbi_sampler.core.linalg import normal_log_prob
from sbi_sampler.core.storage.archive import unsaved
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.flows.ensemble import Ensemble
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.maf import StackedMaf

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.trainer import Trainer

log = logging.getLogger(__name__)

_DEPTHS = (5, 5, 4, 4, 3, 3)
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


def fit_fronts(
    examples: Examples, device: str, rng: np.random.Generator, start: Scatter | None = None
) -> Scatter:
    """The first stage. Like the second, it is kept only if it helps."""
    flow, trainer = _compiled(*_widths(examples), (0,) * len(_DEPTHS), device)
    weights = flow.initial_weights(rng, _weights(start))
    trained = trainer.train(weights, examples, rng, learning_rate=2e-2, patience=12)
    return _better(Scatter.gaussian(examples), trained, examples.groups)


def fit_mades(
    examples: Examples, fronts: Scatter, device: str, rng: np.random.Generator
) -> Scatter:
    flow, trainer = _compiled(*_widths(examples), _DEPTHS, device)
    weights = flow.initial_weights(rng, _weights(fronts))
    trained = trainer.train(weights, examples, rng, learning_rate=2e-3, patience=8)
    return _better(fronts, trained, examples.groups)


@functools.lru_cache(maxsize=8)
def _compiled(
    dimensions: int, conditions: int, depths: tuple[int, ...], device: str
) -> tuple[StackedMaf, Trainer]:
    """Programs hold no weights, so later rounds and later runs share them."""
    name = start_tensorflow(device)
    from sbi_sampler.estimators.flows.trainer import Trainer

    flow = StackedMaf.random(dimensions, conditions, depths, np.random.default_rng(0), shaped=True)
    return flow, Trainer(flow, name)


def _widths(examples: Examples) -> tuple[int, int]:
    return examples.x.shape[1], examples.conditions.shape[1]


def _weights(scatter: Scatter | None) -> Array | None:
    return scatter.flows.weights if scatter and scatter.flows else None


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
