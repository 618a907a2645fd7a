import numpy as np
import pytest

from sbi_sampler.estimators.flows.examples import Examples
from sbi_sampler.estimators.regression.derived import predict_derived
from sbi_sampler.estimators.regression.gaussian_process import condition, fit_gaussian_process
from sbi_sampler.estimators.regression.long_mean import unseen_by_slopes
from sbi_sampler.estimators.residuals.gaussianity import departs_from_gaussian, depends_on
from sbi_sampler.estimators.residuals.noise_covariance import estimate_noise


def surface(x):
    return np.column_stack([np.sin(2 * x[:, 0]) * x[:, 1], np.exp(x[:, 1] / 2), 3 * x[:, 2]])


def test_noise_free_points_are_interpolated_and_idle_inputs_found():
    x, test = np.split(np.random.default_rng(0).uniform(-1.5, 1.5, (400, 6)), [120])
    process = fit_gaussian_process(x, surface(x), np.zeros(120), noisy=False)
    assert np.std(process(test) - surface(test)) < 0.005
    assert process.kernel.rates[3:].max() < 0.05 * process.kernel.rates[0]


def test_noise_is_averaged_and_its_size_recovered():
    rng = np.random.default_rng(0)
    x, test = np.split(rng.uniform(-1.5, 1.5, (5500, 4)), [5000])
    process = fit_gaussian_process(
        x, surface(x) + rng.normal(size=(5000, 3)), np.zeros(5000), noisy=True
    )
    assert np.std(process(test) - surface(test)) < 0.08
    np.testing.assert_allclose(process.noise_residuals.std(axis=0), 1, atol=0.03)


def test_held_out_residuals_are_those_of_a_refit():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1.5, 1.5, (150, 3))
    y = surface(x)[:, :1] + 0.1 * rng.normal(size=(150, 1))
    process = fit_gaussian_process(x, y, np.zeros(150), noisy=True)
    for row in range(5):
        rest = np.arange(150) != row
        refit = condition(process.kernel, x[rest], y[rest], np.zeros(149), noisy=True)
        error = y[row] - refit(x[[row]])[0]
        np.testing.assert_allclose(process.held_out_residuals[row], error, atol=0.015)


def test_derived_errors_are_measured_not_assumed():
    rng = np.random.default_rng(0)
    x, points = np.split(rng.normal(size=(500, 3)), [200])
    columns = [np.exp(x[:, 0] / 3), rng.normal(size=200), np.full(200, 7.0), np.full(200, np.nan)]
    predictions, errors = predict_derived(x, np.column_stack(columns), np.zeros(200), points)
    np.testing.assert_allclose(predictions[:, 0], np.exp(points[:, 0] / 3), atol=2e-3)
    assert errors[0] < 2e-3
    assert errors[1] == pytest.approx(1, abs=0.3)
    assert np.all(predictions[:, 2] == 7)
    assert np.isnan(predictions[:, 3]).all()


@pytest.mark.parametrize(("rows", "neighbours"), [(150, 0.0), (500, 0.0), (500, 0.7)])
def test_corrected_residuals_look_like_fresh_ones(rows, neighbours):
    rng = np.random.default_rng(0)
    covariance = neighbours ** np.abs(np.subtract.outer(*[np.arange(100)] * 2)) + 0.3
    residuals, fresh = np.split(
        1e-10 * rng.multivariate_normal(np.zeros(100), covariance, 5000), [rows]
    )
    estimate, corrected = estimate_noise(residuals)
    weights = np.linalg.inv(estimate) @ rng.normal(size=(100, 50))
    assert np.mean((corrected @ weights) ** 2) / np.mean((fresh @ weights) ** 2) == pytest.approx(
        1, abs=0.1
    )


NOISES = {
    "skewed": lambda rng, c: rng.gamma(8, size=(len(c), 4)),
    "heavy-tailed": lambda rng, c: rng.standard_t(6, (len(c), 4)),
    "two-humped": lambda rng, c: (
        rng.normal(size=(len(c), 4)) + 1.5 * rng.choice([-1, 1], (len(c), 1)) * [1, 0, 0, 0]
    ),
    "growing": lambda rng, c: rng.normal(size=(len(c), 4)) * np.exp(c[:, :1] / 8),
    "turning": lambda rng, c: (
        rng.normal(size=(len(c), 4))
        + rng.normal(size=(len(c), 1)) * np.c_[np.tanh(c[:, :1]), np.ones(len(c)), 0 * c[:, :2]]
    ),
}


@pytest.mark.parametrize("kind", NOISES)
def test_departures_from_a_gaussian_are_seen(kind):
    rng = np.random.default_rng(0)
    conditions = rng.normal(size=(2000, 3))
    assert departs_from_gaussian(
        Examples(NOISES[kind](rng, conditions), conditions, np.arange(2000))
    )


def test_gaussian_noise_is_seldom_mistaken():
    alarms = 0
    for seed in range(40):
        residuals, conditions = np.split(np.random.default_rng(seed).normal(size=(600, 14)), [8], 1)
        alarms += departs_from_gaussian(Examples(residuals, conditions, np.arange(600)))
        alarms += depends_on(np.sinh(residuals), conditions)
    assert alarms <= 2


def test_rows_get_the_scores_of_slopes_that_never_saw_them():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 2))
    white = x @ rng.standard_normal((2, 150)) / 6 + rng.standard_normal((200, 150))
    basis = np.c_[np.ones(200), x]
    slopes = np.linalg.lstsq(basis, white)[0][1:]
    left_out = [
        np.linalg.lstsq(np.delete(basis, row, 0), np.delete(white, row, 0))[0][1:] @ white[row]
        for row in range(200)
    ]
    corrected = unseen_by_slopes(x, white, white[:, None])[:, 0]
    assert np.std(corrected @ slopes.T - left_out) < 0.1 < 0.7 < np.std(white @ slopes.T - left_out)


def test_rows_of_one_run_are_held_out_together():
    rng = np.random.default_rng(0)
    runs = np.repeat(np.arange(25), 4)
    x = np.c_[rng.uniform(-2, 2, 25)[runs], rng.uniform(-2, 2, 100)]
    y, far = np.sin(x[:, :1] ** 3) + x[:, 1:], np.zeros(100)
    process = fit_gaussian_process(x, y, far, noisy=False, runs=runs)
    alone = condition(process.kernel, x, y, far, noisy=False).held_out_residuals
    refitted = [
        y[runs == run]
        - condition(process.kernel, x[runs != run], y[runs != run], far[4:], noisy=False)(
            x[runs == run]
        )
        for run in range(25)
    ]
    typical = np.median(np.abs(refitted))
    assert np.median(np.abs(process.held_out_residuals)) == pytest.approx(typical, rel=0.4)
    assert np.median(np.abs(alone)) < typical / 3
