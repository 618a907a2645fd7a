"""Calibration of posteriors that are known to be right, or wrong in a known way."""

import numpy as np
import pytest
from scipy import stats

from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.checks.design_density import fit_design_density
from sbi_sampler.checks.many_posteriors import draw_posteriors
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import Target
from sbi_sampler.sampling import smc

NOISE = np.geomspace(0.2, 3, 12)
WIDTH = (1 + NOISE**-2) ** -0.5
NAMES = [f"p{index}" for index in range(12)]


def calibrated(seed, width=1.0, shift=0.0, simulations=200):
    """Each observation's posterior is the exact one, scaled by `width` and moved by `shift`."""
    rng = np.random.default_rng(seed)
    groups = np.arange(200) % simulations
    truths = rng.standard_normal((simulations, 12))[groups]
    centres = (truths + NOISE * rng.standard_normal((200, 12))) * (WIDTH / NOISE) ** 2

    def log_densities(rows, points):
        log_prior = -np.sum(points**2, axis=1) / 2
        white = (points - centres[rows] - shift * WIDTH) / (width * WIDTH)
        return log_prior, -np.sum(white**2, axis=1) / 2 - log_prior

    prior = rng.standard_normal((3000, 12))
    return Calibration.of(draw_posteriors(log_densities, prior, truths, rng), prior, groups, rng)


@pytest.mark.parametrize("simulations", [200, 25])
def test_right_posteriors_pass_and_their_ranks_stay_within_the_bands(simulations):
    runs, levels = [calibrated(seed, simulations=simulations) for seed in range(5)], [0.2, 0.5, 0.8]
    assert [run.check(NAMES).passed for run in runs] == [True] * 5
    inside = []
    for run in runs:
        for ranks in (*run.ranks.T, run.coverage, run.tarp):
            (low, high), shares = run.band(ranks, levels), np.mean(ranks[:, None] < levels, axis=0)
            inside += list((low <= shares) & (shares <= high))
    assert 0.89 < np.mean(inside) < 1


def test_a_posterior_a_fifth_too_narrow_fails_every_way():
    found = calibrated(0, width=0.8)
    assert "too narrow" in found.check(NAMES).finding
    assert found.widths.mean() == pytest.approx(0.8, abs=0.04)
    expected = stats.chi2(12).cdf(0.64 * stats.chi2(12).ppf(0.68))
    assert np.mean(found.coverage < 0.68) == pytest.approx(expected, abs=0.1)
    assert np.std(found.tarp) > 1.05 / np.sqrt(12)


def test_a_posterior_that_is_too_wide_fails():
    assert "too wide" in calibrated(0, width=1.25).check(NAMES).finding


@pytest.mark.parametrize("index", [0, 11])
def test_half_a_sigma_in_one_parameter_fails_by_name(index):
    found = calibrated(index, shift=0.5 * np.eye(12)[index])
    assert f"p{index} is shifted by +0." in found.check(NAMES).finding
    assert found.shifts[index] == pytest.approx(0.5, abs=0.2)


def test_ranks_are_uniform_even_where_the_proposal_is_poor():
    rng = np.random.default_rng(0)
    truths = rng.standard_normal((600, 2))
    radii = np.hypot(*truths.T) + 0.01 * rng.standard_normal(600)

    def thin_ring(rows, points):
        return -np.sum(points**2, 1) / 2, -(((np.hypot(*points.T) - radii[rows]) / 0.01) ** 2) / 2

    prior = rng.standard_normal((3000, 2))
    draws = draw_posteriors(thin_ring, prior, truths, rng)
    found = Calibration.of(draws, prior, np.arange(600), rng)
    assert draws.effective_size < 60
    for ranks in (*found.ranks.T, found.coverage, found.tarp):
        assert stats.kstest(ranks, "uniform").pvalue > 0.005


def test_the_design_is_recognised_only_if_it_is_made_of_the_proposals():
    rng, prior = np.random.default_rng(0), Prior({"a": stats.norm(), "b": stats.norm()})
    target = Target(prior, lambda theta: -50 * np.sum(theta**2, axis=1))
    ladder = [smc.draw_from_prior(target, 3000, rng)]
    ladder += [smc.cool(target, ladder[0], 0.5, rng)]

    def fit(theta):
        return fit_design_density(target, lambda t: np.zeros(len(t)), ladder, theta, rng)

    narrow, points = 51**-0.5, rng.standard_normal((1000, 2))
    design = fit(points * np.where(np.arange(1000) % 4, narrow, 1)[:, None])
    at = np.array([[0.0, 0.0], [0.3, 0.2], [2.0, 0.0]])
    ratio = stats.norm(0, narrow).pdf(at).prod(axis=1) / stats.norm.pdf(at).prod(axis=1)
    np.testing.assert_allclose(design.log_ratio(at), np.log(0.25 + 0.75 * ratio), atol=0.15)
    assert not fit(points).betas.any()
    assert fit(points * narrow + 0.15) is None


def test_a_shift_across_a_degeneracy_is_found_though_no_parameter_shows_it():
    rng, across = np.random.default_rng(0), np.array([1.0, 1.0, 0.0]) / np.sqrt(2)
    truths, prior = rng.standard_normal((200, 3)), rng.standard_normal((3000, 3))
    data = truths @ across + 0.05 * (rng.standard_normal(200) + 0.5)

    def log_densities(rows, points):
        return -np.sum(points**2, 1) / 2, -(((points @ across - data[rows]) / 0.05) ** 2) / 2

    draws = draw_posteriors(log_densities, prior, truths, rng)
    found = Calibration.of(draws, prior, np.arange(200), rng)
    assert np.abs(found.shifts).max() < 0.2
    assert "the best-constrained combination is shifted" in found.check("abc").finding
