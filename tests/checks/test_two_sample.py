import numpy as np
import pytest
from scipy import signal, stats

from sbi_sampler.checks.two_sample import c2st
from sbi_sampler.core.errors import SbiError


def test_a_shift_scores_the_best_possible_accuracy_in_any_units():
    first, second = np.random.default_rng(0).normal(size=(2, 1500, 3))
    mixing = np.array([[1e-9, 1, 0, 2], [0, 0.01, 1e6, 0.02], [0, 0, 1e4, 0]])  # one is redundant
    score = c2st((first + np.array([1, 0, 0])) @ mixing, second @ mixing)
    assert score == pytest.approx(stats.norm.cdf(0.5), abs=0.025)


@pytest.mark.parametrize(
    ("kind", "independent"), [("independent", 1500), ("repeated", 200), ("autocorrelated", 40)]
)
def test_rows_of_one_distribution_cannot_be_told_apart(kind, independent):
    rng = np.random.default_rng(1)
    rows, reference = rng.normal(size=(2, 1500, 8))
    if kind == "repeated":
        rows = rows[rng.integers(200, size=1500)]
    if kind == "autocorrelated":
        rows = signal.lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rows, axis=0)
    chance = 0.25 * np.sqrt(1 / independent + 1 / 1500)
    assert c2st(rows, reference) == pytest.approx(0.5, abs=3 * chance)


@pytest.mark.parametrize(
    "rows", [np.ones((100, 2)), np.eye(100, 3), np.eye(10, 2), np.full((100, 2), np.nan)]
)
def test_unusable_samples_are_refused(rows):
    with pytest.raises(SbiError, match="C2ST"):
        c2st(rows, np.random.default_rng(0).normal(size=(100, 2)))
