"""The package's compiled programs, with inputs, in 12 dimensions. Start TensorFlow first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unittest import mock

import numpy as np
import tensorflow as tf
from scipy import stats

from benchmarks import nested_problems
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.estimators.densities.networks import Pairs, Training
from sbi_sampler.estimators.densities.neural_joint import fit_joint
from sbi_sampler.estimators.densities.neural_posterior import fit_posterior
from sbi_sampler.estimators.densities.neural_ratio import fit_ratio
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.trainer import Trainer
from sbi_sampler.sampling.nested import loop as nested_loop
from sbi_sampler.sampling.nested.sampler import default_slices

ROWS, STEPS, SIZE = 12_800, 1000, 12
PRIOR = Prior({f"p{i}": stats.norm() for i in range(SIZE)})


@dataclass(frozen=True)
class Program:
    """The first output is compared: with `exact` if there is one, or else with the CPU's."""

    name: str
    function: Callable
    inputs: tuple
    tolerance: float
    exact: float | None = None


def programs() -> Iterator[Program]:
    rng = np.random.default_rng(0)
    theta = rng.standard_normal((ROWS, SIZE))
    x = np.sin(theta) + rng.gumbel(size=theta.shape) / 3
    flow = StackedMaf.random(SIZE, SIZE, (3, 4, 5, 6, 7, 8), rng, shaped=False)
    trainer, examples = Trainer(flow, "/CPU:0"), Examples(x, theta, np.arange(ROWS))
    yield _training("train_paper", trainer, flow.initial_weights(rng), examples)

    flow = StackedMaf.random(SIZE, SIZE, (5, 5, 4, 4, 3, 3), rng, shaped=True)
    trainer, weights = Trainer(flow, "/CPU:0"), flow.initial_weights(rng)
    yield _training("train_nle", trainer, weights, examples)
    flows = trainer.train(weights, examples, rng, learning_rate=3e-3, patience=8, most_steps=STEPS)
    yield Program("density", lambda *rows: [flows.log_prob(*rows)], (x, theta), 1e-3)

    pairs = Pairs(theta, x[:, None], np.arange(ROWS), np.ones(ROWS, bool))
    crowded = pairs.take(np.abs(theta).max(axis=1) < 2)  # as in active rounds
    for name, fit, rows in (
        ("npe", fit_posterior, pairs),
        ("npe_atomic", fit_posterior, crowded),
        ("nre", fit_ratio, pairs),
        ("nje", fit_joint, pairs),
    ):
        yield _training(f"train_{name}", *_first_training(fit, rows))

    learned = Target(PRIOR, lambda t: flows.log_prob(0 * t + x[0], t), traceable=True)
    yield _nested("nested_flows", learned, 500, 0.6)  # single precision sends the chains apart
    standin = nested_problems.standin()
    yield _nested("nested_standin", standin.target(), 500, 1e-6)
    yield _nested("nested_standin_8000", standin.target(), 8000, 0.15, standin.log_z)


def _first_training(fit: Callable, pairs: Pairs) -> tuple:
    """The trainer, weights and examples that `fit` would train with."""
    with mock.patch.object(Trainer, "train", autospec=True, side_effect=StopIteration) as train:
        try:
            fit(PRIOR, pairs, Training("auto", np.random.default_rng(0), STEPS))
        except StopIteration:
            return train.call_args.args[:3]
    raise SystemExit(f"{fit.__name__} trained nothing.")


def _training(name: str, trainer: Trainer, weights: np.ndarray, examples: Examples) -> Program:
    """`STEPS` steps, then each member's mean log-density of 1,024 rows."""
    members = len(weights)
    held = np.tile(examples.groups % 10 == 0, (members, 1))
    rest = trainer.training_inputs(examples, held, np.random.default_rng(1), 1e-3, STEPS, STEPS)

    def function(weights, x, conditions, *rest):
        best, steps = trainer.program(weights, x, conditions, *rest)
        rows = [tf.tile(array[None, :1024], (members, 1, 1)) for array in (x, conditions)]
        return tf.reduce_mean(trainer.network.log_prob(best, *rows), 1), best, steps

    return Program(name, function, (weights, *rest), 0.02)


def _nested(
    name: str, target: Target, live_points: int, tolerance: float, exact: float | None = None
) -> Program:
    """The loop's own running ln Z is compared."""
    normal = np.random.default_rng(0).standard_normal((live_points, SIZE))
    values = target.log_likelihood(target.prior.from_normal(normal))

    def function(*inputs):
        live, births = nested_loop.whole_program(target)(*inputs)
        return live.log_z, *births

    inputs = nested_loop.first_live(normal, values, 0), tf.constant(default_slices(SIZE))
    return Program(name, function, inputs, tolerance, exact)
