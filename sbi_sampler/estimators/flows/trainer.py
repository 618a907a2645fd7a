"""Train a stack of networks, from NumPy."""

import logging

import numpy as np
import tensorflow as tf
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.tensorflow import running_on
from sbi_sampler.estimators.flows import training
from sbi_sampler.estimators.flows.ensemble import Ensemble, member_log_probs
from sbi_sampler.estimators.flows.examples import FOLDS, Examples
from sbi_sampler.estimators.flows.weights import StackedDensity

log = logging.getLogger(__name__)

# Training data are padded to a fixed size. Past it, the latest rows are used.
_MOST_ROWS, _MOST_NUMBERS = 2**17, 2**25


class Trainer:
    """Compiles once, for any number of rows."""

    def __init__(self, network: StackedDensity, device: str) -> None:
        self.network, self.device = network, device
        self.program = tf.function(
            lambda *inputs: training.train(network.log_prob, *inputs),
            jit_compile=True,
            autograph=False,
        )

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
    ) -> Ensemble:
        """Members validate on one fold, or on one each, which tests more of the rows."""
        total, examples = len(examples.x), examples.latest(_capacity(examples))
        folds = np.arange(len(weights)) * (not shared_fold)
        held = examples.groups % FOLDS == folds[:, None]
        if not held.any(axis=1).all() or held.all(axis=1).any():
            raise SbiError("Too few simulations succeeded to train on. Raise `simulations`.")
        with running_on(self.device):
            inputs = self.training_inputs(examples, held, rng, learning_rate, patience, most_steps)
            best, steps = self.program(tf.constant(weights), *inputs)
            weights = best.numpy()
        log.debug(f"{int(steps)} training steps on {len(examples.x)} rows")

        tested = held.any(axis=0)
        x, conditions, held = examples.x[tested], examples.conditions[tested], held[:, tested]
        log_probs = member_log_probs(self.network, weights, x, conditions).clip(-1e6)
        # Members are compared on the same rows, against their peers, whichever fold they hold out.
        losses = np.sum((np.median(log_probs, axis=0) - log_probs) * held, axis=1) / held.sum(1)
        held_out = np.full(total, np.nan)
        held_out[-len(tested) :][tested] = np.sum(log_probs * held, axis=0) / held.sum(axis=0)
        return Ensemble(self.network, weights, special.softmax(-losses), held_out)

    def training_inputs(
        self,
        examples: Examples,
        held: Array,
        rng: np.random.Generator,
        learning_rate: float,
        patience: int,
        most_steps: int,
    ) -> tuple:
        """The arguments of `program` that follow the weights."""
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


def _capacity(examples: Examples) -> int:
    return min(_MOST_ROWS, _MOST_NUMBERS // examples.conditions.shape[1])


def _rows(chosen: Array, capacity: int) -> training.Rows:
    indices = [_padded(np.flatnonzero(row), capacity, np.int32) for row in chosen]
    return training.Rows(tf.constant(np.array(indices)), tf.constant(chosen.sum(1), tf.int32))


def _padded(array: Array, length: int, dtype: type = np.float32) -> Array:
    padded: Array = np.zeros((length, *array.shape[1:]), dtype)
    padded[: len(array)] = array
    return padded
