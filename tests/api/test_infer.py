import numpy as np
import pytest
from scipy import stats

from sbi_sampler import SbiError, infer

PRIOR = {"a": (-3, 3), "b": stats.norm(0, 1)}


def model(theta, rng=None):
    return np.stack([theta[..., 0] + theta[..., 1], 2 * theta[..., 0]], axis=-1)


def test_a_seed_fixes_the_result_and_leaves_the_global_state_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        infer(PRIOR, model, [0, 0], covariance=np.eye(2), simulations=30, samples=200, seed=seed)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, other.samples)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("is_noisy", [False, True])
def test_existing_simulations_in_sorted_order(is_noisy, exact_samples, distance):
    rng = np.random.default_rng(0)
    theta = np.sort(rng.uniform(-3, 3, (4000 if is_noisy else 100, 2)).view("f8,f8"), 0).view(float)
    vectors = model(theta) + is_noisy * rng.standard_normal(theta.shape)
    data = np.array([1.0, 0.5])
    posterior = infer(PRIOR, (theta, vectors), data, covariance=None if is_noisy else np.eye(2))
    exact = exact_samples(
        [(-3, 3), (-6, 6)], lambda g: -(np.sum((model(g) - data) ** 2, axis=1) + g[:, 1] ** 2) / 2
    )
    assert posterior.converged
    assert distance(posterior.samples, exact) < 0.04


def test_existing_simulations_that_miss_the_posterior():
    theta = np.random.default_rng(0).uniform(-3, -2, (100, 2))
    posterior = infer(PRIOR, (theta, model(theta)), [3.0, 5.0], covariance=np.eye(2) / 25)
    assert "do not cover" in posterior.verdict


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observation": [0, np.nan]}, "nan at index 1"),
        ({"observation": np.ma.masked_values([0, -999], -999)}, "index 1 .* masked"),
        ({"covariance": np.ma.masked_values([[1, 0], [0, 9]], 9)}, "holds a NaN"),
        ({"workers": 0}, "`workers` must be"),
        ({"stage": "train"}, "sampler only"),
        ({"observation": [0, 0, 0], "covariance": np.eye(3)}, "has 2 points, but the observation"),
        ({"covariance": np.eye(3)}, "3 x 3, but there are 2 points"),
        ({"covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"prior": {"a": (1, 0)}}, "prior of a"),
        ({"prior": {}}, "no varied parameter"),
        ({"simulations": 5}, "too few for 2 parameters"),
        ({"simulations": 2.5}, "whole number"),
        ({"simulations": 10**7}, "1,000,000"),
        ({"simulation": 100}, "Did you mean `simulations`"),
        ({"method": "papers"}, "Did you mean `paper`"),
        ({"method": "paper", "noise_draws": 5}, "one draw"),
        ({"covariance": None}, "same noise"),
        ({"simulator": lambda *_: [np.nan, 0]}, "failed: the data vector is not finite"),
        ({"simulator": (np.zeros((50, 3)), np.zeros((50, 2)))}, "2 parameter columns"),
    ],
)
def test_bad_input_is_named(changes, message):
    arguments = {"prior": PRIOR, "simulator": model, "observation": [0, 0], "covariance": np.eye(2)}
    with pytest.raises(SbiError, match=message):
        infer(**arguments | changes)


def test_the_example_in_the_manual_runs(repo):
    code = (repo / "docs" / "python.md").read_text().split("```python\n")[1].split("```")[0]
    names = {}
    exec(code, names)
    assert len([line for line in code.splitlines() if line]) < 10
    assert np.all(np.abs(names["posterior"].samples.mean(axis=0) - [1, 2]) < 0.1)
