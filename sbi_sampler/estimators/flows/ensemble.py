"""Train a stack of flows and evaluate their weighted sum, from NumPy."""

import functools
import logging
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.flows import training
from sbi_sampler.estimators.flows.weights import StackedDensity

log = logging.getLogger(__name__)

FOLDS = 10
# Training data are padded to a fixed size. Past it, the latest rows are used.
_MOST_ROWS, _MOST_NUMBERS = 2**17, 2**25
_CHUNK = 512


@dataclass(frozen=True)
class TrainedFlows:
    """`held_out` is each row's log-density under members that never trained on it, or NaN."""

    ensemble: "FlowEnsemble"
    weights: Array
    shares: Array
    held_out: Array

    @property
    def validation_loss(self) -> float:
        return -float(np.nanmean(self.held_out))

    def log_prob(self, x: Array, conditions: Array) -> Array:
        members = self.ensemble.member_log_probs(self.weights, x, conditions)
        return np.logaddexp.reduce(members + np.log(self.shares.clip(1e-300))[:, None], axis=0)

    def score(self, x: Array, conditions: Array) -> Array:
        """The gradient in `x` of the members' mean log-density."""
        return np.tensordot(
            self.shares, self.ensemble.member_scores(self.weights, x, conditions), 1
        )


class FlowEnsemble:
    """Compiles once, for any number of rows."""

    def __init__(self, flow: StackedDensity, device: str) -> None:
        self.flow, self.device = flow, device
        compiled = functools.partial(tf.function, jit_compile=True, autograph=False)
        self.train_program = compiled(lambda *inputs: training.train(flow.log_prob, *inputs))
        self.density_program = compiled(lambda w, x, c: flow.log_prob(w, *self._tile(x, c)))
        self._score_program = compiled(self._scores)

    def train(
        self,
        weights: Array,
        examples: Examples,
        rng: np.random.Generator,
        *,
        learning_rate: float,
        patience: int,
        shared_fold: bool = False,
        most_steps: int = 30_000,
    ) -> TrainedFlows:
        """Members validate on one fold, or on one each, which tests more of the rows."""
        total, examples = len(examples.x), examples.latest(_capacity(examples))
        folds = np.arange(self.flow.members) * (not shared_fold)
        held = examples.groups % FOLDS == folds[:, None]
        if not held.any(axis=1).all() or held.all(axis=1).any():
            raise SbiError("Too few simulations succeeded to train on. Raise `simulations`.")
        with tf.device(self.device):
            inputs = self.training_inputs(examples, held, rng, learning_rate, patience, most_steps)
            best, steps = self.train_program(tf.constant(weights), *inputs)
        weights = best.numpy()
        log.debug(f"{int(steps)} training steps on {len(examples.x)} rows")

        tested = held.any(axis=0)
        x, held = examples.x[tested], held[:, tested]
        log_probs = self.member_log_probs(weights, x, examples.conditions[tested]).clip(-1e6)
        # Members are compared on the same rows, against their peers, whichever fold they hold out.
        losses = np.sum((np.median(log_probs, axis=0) - log_probs) * held, axis=1) / held.sum(1)
        held_out = np.full(total, np.nan)
        held_out[-len(tested) :][tested] = np.sum(log_probs * held, axis=0) / held.sum(axis=0)
        return TrainedFlows(self, weights, special.softmax(-losses), held_out)

    def training_inputs(
        self,
        examples: Examples,
        held: Array,
        rng: np.random.Generator,
        learning_rate: float,
        patience: int,
        most_steps: int,
    ) -> tuple:
        """The arguments of `train_program` that follow the weights."""
        steps_per_check = int(np.clip(len(examples.x) // training.BATCH, 20, 100))
        schedule = (steps_per_check, patience, most_steps // steps_per_check, rng.integers(2**31))
        capacity = _capacity(examples)
        return (
            tf.constant(_padded(examples.x, capacity)),
            tf.constant(_padded(examples.conditions, capacity)),
            _rows(~held, capacity),
            _rows(held, capacity),
            training.Schedule(
                tf.constant(learning_rate), *(tf.constant(int(value)) for value in schedule)
            ),
        )

    def member_log_probs(self, weights: Array, x: Array, conditions: Array) -> Array:
        values = self._in_chunks(self.density_program, weights, x, conditions)
        return np.where(np.isfinite(values), values, -np.inf)

    def member_scores(self, weights: Array, x: Array, conditions: Array) -> Array:
        return np.nan_to_num(self._in_chunks(self._score_program, weights, x, conditions))

    def _in_chunks(
        self, program: tf.function, weights: Array, x: Array, conditions: Array
    ) -> Array:
        with tf.device(self.device):
            resident = tf.constant(weights)
            chunks = [
                program(resident, *(_padded(a[i : i + _CHUNK], _CHUNK) for a in (x, conditions)))
                for i in range(0, len(x), _CHUNK)
            ]
        return np.concatenate([chunk.numpy() for chunk in chunks], axis=1, dtype=float)[:, : len(x)]

    def _scores(self, weights: tf.Tensor, x: tf.Tensor, conditions: tf.Tensor) -> tf.Tensor:
        x, conditions = self._tile(x, conditions)
        with tf.GradientTape() as tape:
            tape.watch(x)
            log_probs = self.flow.log_prob(weights, x, conditions)
        return tape.gradient(log_probs, x)

    def _tile(self, *arrays: tf.Tensor) -> list[tf.Tensor]:
        return [tf.tile(array[None], (self.flow.members, 1, 1)) for array in arrays]


def _capacity(examples: Examples) -> int:
    return min(_MOST_ROWS, _MOST_NUMBERS // examples.conditions.shape[1])


def _rows(chosen: Array, capacity: int) -> training.Rows:
    indices = [_padded(np.flatnonzero(row), capacity, np.int32) for row in chosen]
    return training.Rows(tf.constant(np.array(indices)), tf.constant(chosen.sum(1), tf.int32))


def _padded(array: Array, length: int, dtype: type = np.float32) -> Array:
    padded: Array = np.zeros((length, *array.shape[1:]), dtype)
    padded[: len(array)] = array
    return padded
