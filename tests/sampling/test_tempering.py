import numpy as np
import pytest
from scipy import special

from sbi_sampler.sampling.tempering import effective_size, next_beta, resample


@pytest.mark.parametrize("offset", [0.01, 0.5, 0.99])
def test_each_row_is_copied_within_one_of_its_share(offset):
    weights = np.r_[0, np.random.default_rng(0).exponential(size=50), 0]
    copies = np.bincount(resample(weights, 300, offset), minlength=52)
    assert np.abs(copies - 300 * weights / weights.sum()).max() < 1
    assert copies[0] == copies[-1] == 0


def test_each_population_steps_as_far_as_its_own_weights_allow():
    values = np.outer([1e-3, 10, 1e9], np.random.default_rng(0).standard_normal(500))
    before = np.array([0.3, 0.1, 0.0])
    after = next_beta(values, before, 1.0, 200)
    sizes = effective_size(special.softmax((after - before)[:, None] * values, axis=1))
    assert after[0] == 1
    assert sizes[1:] == pytest.approx(200, abs=0.2)
    assert next_beta(values[1], 0.1, 1.0, 200) == after[1]


def test_a_population_of_mostly_failed_points_steps_far_enough_to_lose_them():
    values = np.where(np.arange(100) < 5, 0, -1e30)
    assert effective_size(
        special.softmax(next_beta(values, 0.0, 1.0, 40) * values)
    ) == pytest.approx(5)
