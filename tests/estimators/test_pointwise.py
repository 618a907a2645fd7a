"""The parts of a pointwise likelihood, against known answers."""

import numpy as np
import pytest
from scipy import integrate, stats

from sbi_sampler.core.linalg import second_moment
from sbi_sampler.estimators.lineup import LineUp
from sbi_sampler.estimators.pointwise.frames import Frame
from sbi_sampler.estimators.pointwise.marginals import Counts
from sbi_sampler.estimators.pointwise.shapes import fit_shapes
from sbi_sampler.estimators.pointwise.shrinkage import shrunk
from sbi_sampler.estimators.residuals.noise_covariance import sparse_whitening, whitening_for


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.t(2), stats.gumbel_r(), stats.beta(3, 3, -2, 4)]
)
def test_a_shape_is_a_density_near_the_true_one(law):
    seen, new = law.rvs((2, 1000, 20), random_state=np.random.default_rng(0))
    shapes = fit_shapes(seen)
    assert abs(np.mean(law.logpdf(new) - shapes.log_prob(new))) < 0.005
    grid = np.sinh(np.linspace(-9, 9, 20_001))
    density = np.exp(shapes.log_prob(np.tile(grid[:, None], 20))[:, 0])
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=0.005)


def test_points_with_other_noise_get_another_shape():
    rng = np.random.default_rng(0)
    groups = fit_shapes(np.c_[rng.normal(size=(800, 6)), rng.standard_cauchy((800, 4))]).groups
    assert len({*groups[:6]}) == len({*groups[6:]}) == 1 and groups[0] != groups[-1]


@pytest.mark.parametrize(
    ("excess", "law"),
    [(0.0, stats.poisson(4)), (0.2, stats.nbinom(5, 5 / 9)), (-0.1, stats.binom(10, 0.4))],
)
def test_counts_follow_the_three_usual_laws(excess, law):
    values = np.arange(11.0)[:, None]
    found = Counts(np.array([excess]), 0.0)(values, np.full((11, 1), 2.0))
    assert found == pytest.approx(law.logpmf(values), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_shrinkage_never_hurts_and_helps_most_with_smooth_tables(seed):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 30)
    table = np.outer(np.cos(3 * t), rng.normal(size=5)).ravel()
    errors = []
    for pattern in (
        rng.normal(size=(4, 150)),
        rng.normal(size=(1, 150)),
        table[None],
        0 * table[None],
    ):
        signal = 3 * rng.normal(size=(4, len(pattern))) @ pattern
        found, _ = shrunk(signal + rng.normal(size=signal.shape), [], np.empty((0, 150)))
        errors.append(np.mean((found - signal) ** 2))
    assert errors[0] < 1.15 and errors[1] < 0.35 and errors[2] < 0.15 and errors[3] < 0.04


def test_whitening_finds_a_chain_and_a_shared_pattern():
    rng, lags = np.random.default_rng(0), np.abs(np.subtract.outer(range(40), range(40)))
    rows = rng.multivariate_normal(np.zeros(40), 0.7**lags, 3000)
    whitening = sparse_whitening(second_moment(rows), 3000)
    assert np.count_nonzero(whitening) < 100
    assert np.abs(whitening.T @ 0.7**lags @ whitening - np.eye(40)).max() < 0.12

    pattern = rng.normal(size=(1, 40))
    rows = rng.normal(size=(3000, 40)) + rng.normal(size=(3000, 1)) * pattern
    whitening = whitening_for(rows, pattern, is_sparse=False)
    white = whitening.T @ (np.eye(40) + pattern.T @ pattern) @ whitening
    assert np.trace(white) / 40 == pytest.approx(1, abs=0.05)


def test_a_frame_drops_what_repeats_and_knows_its_jacobian():
    rows = np.random.default_rng(0).lognormal(size=(200, 3))
    rows = np.c_[rows, np.ones(200), rows[:, 0] - rows[:, 1]]
    frame = Frame.of(rows, takes_logs=True)
    assert frame.columns.tolist() == [0, 1, 2]
    slopes = (frame(rows[0] + 1e-6 * np.eye(5)[:3]) - frame(rows[0])) / 1e-6
    assert frame.log_jacobian(rows[0]) == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-4)
    assert frame.patterns(np.eye(5)[:3], rows[0]) == pytest.approx(slopes, abs=1e-4)


class MeanOfSome:
    """The likelihood of the first `used` of some points with unit noise, to a `power`."""

    def __init__(self, used, power=1.0):
        self.used, self.power = used, power

    def log_prob(self, vectors, theta):
        return -self.power * np.sum((vectors[:, : self.used] - theta) ** 2, axis=1) / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_line_up_measures_what_is_lost_and_what_is_overstated(seed):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=(1200, 1))
    vectors = theta + rng.normal(size=(1200, 20))
    whole, half, steep = (
        LineUp.of(each, vectors, theta)
        for each in (MeanOfSome(20), MeanOfSome(10), MeanOfSome(20, 2))
    )
    assert whole.lost_share(theta, vectors) == whole.overconfidence() == half.overconfidence() == 0
    assert half.lost_share(theta, vectors) == pytest.approx(10 / 21, abs=0.13)
    assert np.mean(half.losses - whole.losses) == pytest.approx(np.log(21 / 11) / 2, abs=0.08)
    assert steep.overconfidence() > 0.5
