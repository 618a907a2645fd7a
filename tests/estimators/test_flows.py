from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.flows.ensemble import member_log_probs
from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.trainers import trainer_for

FLOW = StackedMaf.random(2, 1, (1, 2, 2), np.random.default_rng(0), shaped=True)


@pytest.fixture(scope="module")
def trainer():
    return trainer_for(FLOW, "cpu")


@pytest.fixture(scope="module")
def perturbed():
    rng = np.random.default_rng(1)
    weights = FLOW.initial_weights(rng)
    return weights + (0.05 * rng.standard_normal(weights.shape)).astype(np.float32)


def test_a_new_flow_is_the_identity():
    rng = np.random.default_rng(0)
    x, conditions = rng.normal(size=(700, 2)), rng.normal(size=(700, 1))
    values = member_log_probs(FLOW, FLOW.initial_weights(rng), x, conditions)
    np.testing.assert_allclose(values, np.tile(stats.norm.logpdf(x).sum(1), (3, 1)), atol=1e-4)


def test_every_member_integrates_to_one(perturbed):
    axis = np.linspace(-14, 14, 300)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    densities = np.exp(member_log_probs(FLOW, perturbed, grid, np.full((len(grid), 1), 0.7)))
    np.testing.assert_allclose(densities.sum(axis=1) * (axis[1] - axis[0]) ** 2, 1, atol=2e-3)


def test_the_jacobian_is_that_of_the_map(perturbed):
    def normalise(x):
        inputs = np.tile(x, (3, 1, 1)).astype(np.float32), np.ones((3, len(x), 1), np.float32)
        return FLOW.normalise(perturbed, *inputs)

    x = np.random.default_rng(0).normal(size=(20, 2))
    columns = [(normalise(x + h)[0] - normalise(x - h)[0]) / 0.02 for h in 0.01 * np.eye(2)]
    expected = np.linalg.slogdet(np.stack(columns, axis=-1))[1]
    np.testing.assert_allclose(normalise(x)[1], expected, atol=5e-3)


def test_the_first_output_of_a_made_depends_on_the_conditions():
    rng = np.random.default_rng(0)
    flow = StackedMaf.random(1, 1, (1,), rng, shaped=False)
    weights, x = flow.initial_weights(rng) + np.float32(0.1), np.zeros((1, 2, 1), np.float32)
    first, second = flow.log_prob(weights, x, np.float32([[[0], [1]]]))[0]
    assert abs(first - second) > 0.01


def test_training_reaches_a_known_density_and_compiles_once(trainer):
    def draw(count, rng):
        conditions, normal = rng.normal(size=(count, 1)), rng.normal(size=(count, 2))
        scale = np.exp(conditions[:, 0] / 3)
        x = np.column_stack([scale * normal[:, 0], normal[:, 1] / 2 + np.cos(2 * normal[:, 0])])
        exact = stats.norm.logpdf(normal).sum(axis=1) - np.log(scale / 2)
        return Examples(x, conditions, np.arange(count)), exact

    rng = np.random.default_rng(0)
    weights = FLOW.initial_weights(rng)
    for count in (700, 6000):
        trained = trainer.train(weights, draw(count, rng)[0], rng, learning_rate=3e-3, patience=8)
    fresh, exact = draw(5000, rng)
    assert 0 < np.mean(exact - trained.log_prob(fresh.x, fresh.conditions)) < 0.03
    assert trained.shares.sum() == pytest.approx(1)
    assert np.array_equal(np.isfinite(trained.held_out), np.arange(6000) % 10 < 3)
    assert trainer.program.experimental_get_tracing_count() == 1


def test_the_member_with_the_lowest_validation_loss_weighs_most(trainer, perturbed):
    rng = np.random.default_rng(0)
    weights = FLOW.initial_weights(rng)
    weights[[0, 2]] += 3 * (perturbed - weights)[[0, 2]]
    examples = Examples(rng.normal(size=(3000, 2)), rng.normal(size=(3000, 1)), np.arange(3000))
    trained = trainer.train(weights, examples, rng, learning_rate=0.0, patience=1, shared_fold=True)
    assert trained.shares.argmax() == 1
    losses = -member_log_probs(FLOW, weights, examples.x[::10], examples.conditions[::10]).mean(1)
    np.testing.assert_allclose(trained.shares, np.exp(-losses) / np.exp(-losses).sum(), atol=1e-4)


def test_tensorflow_and_numpy_give_one_density(trainer, perturbed):
    import tensorflow as tf

    x, conditions = np.split(np.random.default_rng(0).normal(size=(300, 3)), [2], axis=1)
    traced = tf.function(lambda *rows: member_log_probs(FLOW, perturbed, *rows))(x, conditions)
    np.testing.assert_allclose(traced, member_log_probs(FLOW, perturbed, x, conditions), atol=1e-4)


def test_only_equal_networks_share_a_trainer(trainer):
    def flow(seed=0, **changes):
        rng = np.random.default_rng(seed)
        return replace(StackedMaf.random(2, 1, (1, 2, 2), rng, shaped=True), **changes)

    assert trainer_for(flow(), "cpu") is trainer
    for other in (flow(seed=3), flow(shaped=False), flow(hidden=8), flow(conditions=2)):
        assert trainer_for(other, "cpu") is not trainer


def test_asking_for_an_absent_gpu_is_an_error():
    if start_tensorflow("auto") != "/CPU:0":
        pytest.skip("this machine has a GPU")
    with pytest.raises(SbiError, match="sees no GPU"):
        start_tensorflow("gpu")
