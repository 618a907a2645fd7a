import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.estimators.examples import Examples
from sbi_sampler.estimators.flows.backend import start_tensorflow


@pytest.fixture(scope="module")
def ensemble():
    device = start_tensorflow("cpu")
    from sbi_sampler.estimators.flows.ensemble import FlowEnsemble
    from sbi_sampler.estimators.flows.maf import StackedMaf

    return FlowEnsemble(StackedMaf(2, 1, (1, 2, 2), np.random.default_rng(0), shaped=True), device)


@pytest.fixture(scope="module")
def perturbed(ensemble):
    rng = np.random.default_rng(1)
    weights = ensemble.flow.initial_weights(rng)
    return weights + (0.05 * rng.standard_normal(weights.shape)).astype(np.float32)


def test_a_new_flow_is_the_identity(ensemble):
    rng = np.random.default_rng(0)
    x, conditions = rng.normal(size=(700, 2)), rng.normal(size=(700, 1))
    values = ensemble.member_log_probs(ensemble.flow.initial_weights(rng), x, conditions)
    np.testing.assert_allclose(values, np.tile(stats.norm.logpdf(x).sum(1), (3, 1)), atol=1e-4)


def test_every_member_integrates_to_one(ensemble, perturbed):
    axis = np.linspace(-14, 14, 300)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    densities = np.exp(ensemble.member_log_probs(perturbed, grid, np.full((len(grid), 1), 0.7)))
    np.testing.assert_allclose(densities.sum(axis=1) * (axis[1] - axis[0]) ** 2, 1, atol=2e-3)


def test_the_jacobian_is_that_of_the_map(ensemble, perturbed):
    def normalise(x):
        inputs = np.tile(x, (3, 1, 1)).astype(np.float32), np.ones((3, len(x), 1), np.float32)
        return [value.numpy() for value in ensemble.flow.normalise(perturbed, *inputs)]

    x = np.random.default_rng(0).normal(size=(20, 2))
    columns = [(normalise(x + h)[0] - normalise(x - h)[0]) / 0.02 for h in 0.01 * np.eye(2)]
    expected = np.linalg.slogdet(np.stack(columns, axis=-1))[1]
    np.testing.assert_allclose(normalise(x)[1], expected, atol=5e-3)


def test_the_first_output_of_a_made_depends_on_the_conditions(ensemble):
    from sbi_sampler.estimators.flows.maf import StackedMaf

    rng = np.random.default_rng(0)
    flow = StackedMaf(1, 1, (1,), rng, shaped=False)
    weights, x = flow.initial_weights(rng) + np.float32(0.1), np.zeros((1, 2, 1), np.float32)
    first, second = flow.log_prob(weights, x, np.float32([[[0], [1]]])).numpy()[0]
    assert abs(first - second) > 0.01


def test_training_reaches_a_known_density_and_compiles_once(ensemble):
    def draw(count, rng):
        conditions, normal = rng.normal(size=(count, 1)), rng.normal(size=(count, 2))
        scale = np.exp(conditions[:, 0] / 3)
        x = np.column_stack([scale * normal[:, 0], normal[:, 1] / 2 + np.cos(2 * normal[:, 0])])
        exact = stats.norm.logpdf(normal).sum(axis=1) - np.log(scale / 2)
        return Examples(x, conditions, np.arange(count)), exact

    rng = np.random.default_rng(0)
    weights = ensemble.flow.initial_weights(rng)
    for count in (700, 6000):
        trained = ensemble.train(weights, draw(count, rng)[0], rng, learning_rate=3e-3, patience=8)
    fresh, exact = draw(5000, rng)
    assert 0 < np.mean(exact - trained.log_prob(fresh.x, fresh.conditions)) < 0.03
    assert trained.shares.sum() == pytest.approx(1)
    assert np.array_equal(np.isfinite(trained.held_out), np.arange(6000) % 10 < 3)
    assert ensemble.train_program.experimental_get_tracing_count() == 1


def test_the_member_with_the_lowest_validation_loss_weighs_most(ensemble, perturbed):
    rng = np.random.default_rng(0)
    weights = ensemble.flow.initial_weights(rng)
    weights[[0, 2]] += 3 * (perturbed - weights)[[0, 2]]
    examples = Examples(rng.normal(size=(3000, 2)), rng.normal(size=(3000, 1)), np.arange(3000))
    trained = ensemble.train(
        weights, examples, rng, learning_rate=0.0, patience=1, shared_fold=True
    )
    assert trained.shares.argmax() == 1
    losses = -ensemble.member_log_probs(weights, examples.x[::10], examples.conditions[::10]).mean(
        1
    )
    np.testing.assert_allclose(trained.shares, np.exp(-losses) / np.exp(-losses).sum(), atol=1e-4)


def test_asking_for_an_absent_gpu_is_an_error():
    if start_tensorflow("auto") != "/CPU:0":
        pytest.skip("this machine has a GPU")
    with pytest.raises(SbiError, match="sees no GPU"):
        start_tensorflow("gpu")
