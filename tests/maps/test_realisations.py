from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.pseudo_cl import PseudoCl
from sbi_sampler.maps.realisations import MapSimulator, ShearBiases
from sbi_sampler.maps.shells import Shells
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Tiles
from sbi_sampler.maps.sky.geometry import complex_normals
from sbi_sampler.maps.sky.sphere import SphereGeometry
from sbi_sampler.maps.survey import Survey, VariableDepth

DENSITY = np.array([2.0, 1.0])


def assert_mean(draws, expected):
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (abs(draws.mean(axis=0) - expected) < 4 * error).all()


def test_the_normals_are_normal(rng):
    normals = complex_normals((100_000,), rng)
    for values in (normals.real, normals.imag, (normals.real + normals.imag) / np.sqrt(2)):
        assert stats.kstest(values, "norm").pvalue > 0.001


@pytest.mark.parametrize("shift", [None, 1.0, 0.7])
def test_without_a_mask_e_is_the_input_and_there_is_no_b(two_bins, rng, shift):
    survey = Survey(FlatGeometry.unmasked(48, 64, 15), DENSITY, 0, pixel_window=False)
    simulator, spectra = MapSimulator(survey, two_bins, shift), PseudoCl(survey, 20, 700, 5)
    draws = np.array([spectra(simulator.draw(rng)) for _ in range(200)])
    ell, counts = np.arange(701), survey.geometry.mode_counts[:701]
    bands = counts * ((ell >= spectra.edges[:-1, None]) & (ell < spectra.edges[1:, None]))
    exact = two_bins.shear_spectra(700)[spectra.pairs] @ bands.T / bands.sum(axis=1)
    assert_mean(draws[:, 0], exact)
    assert draws[:, 0, :, -1].mean(axis=0) == pytest.approx(exact[:, -1], rel=0.02, abs=0)
    assert abs(draws[:, 1] / exact).max() < 1e-9
    assert spectra.expectation(simulator.mean_spectra())[0] == pytest.approx(exact, rel=1e-5, abs=0)


def test_the_whole_sphere_has_no_b(two_bins, rng):
    survey = Survey(SphereGeometry(Tiles([[0, 360, -90, 90]]), 16), DENSITY, 0)
    e, b = PseudoCl(survey, 4, 24, 3)(MapSimulator(survey, two_bins).draw(rng))
    assert abs(b / e).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "bands", "count"), [("flat", (30, 350, 4), 500), ("sphere", (8, 48, 3), 150)]
)
def test_masked_means_follow_the_mixing(request, two_bins, rng, name, bands, count):
    """With uneven weights, noise, the pixel window and multiplicative biases."""
    survey = Survey(request.getfixturevalue(name), DENSITY, 0.05, VariableDepth([0.3, -0.2], 0.1))
    simulator, spectra = MapSimulator(survey, two_bins), PseudoCl(survey, *bands)
    biases = ShearBiases(m=np.array([0.2, -0.1]), m_error=0.05)
    draws = np.array([spectra(simulator.draw(rng, biases)) for _ in range(count)])
    expected = spectra.expectation(simulator.mean_spectra(biases))
    assert_mean(draws, expected)
    assert (expected[1, :, 0] > 0.02 * expected[0, :, 0]).all()  # the mask does make B modes


def test_decoupling_returns_band_powers_that_are_flat(flat, two_bins, rng):
    survey = Survey(flat, DENSITY, 0.1)
    white = replace(two_bins, spectra=np.full_like(two_bins.spectra, 1e-6))
    simulator, spectra = (
        MapSimulator(survey, white, None),
        PseudoCl(survey, 60, 350, 3, decouple=True),
    )
    exact = np.zeros((2, 3, 3))
    exact[0] = white.shear_spectra(1)[spectra.pairs][:, :1]
    error = spectra.expectation(simulator.mean_spectra()) - exact
    assert abs(error).max() < 0.015 * exact.max()  # from below the lowest guard band
    assert_mean(np.array([spectra(simulator.draw(rng)) for _ in range(200)]), exact)


def test_the_covariance_is_the_analytic_one(flat, two_bins, rng):
    survey = Survey(flat, DENSITY, 0.27)
    simulator, spectra = MapSimulator(survey, two_bins, None), PseudoCl(survey, 60, 350, 3, ["EE"])
    draws = np.array([spectra(simulator.draw(rng)).ravel() for _ in range(1000)])
    root = np.linalg.cholesky(spectra.gaussian_covariance(simulator.mean_spectra()))
    white = np.cov(np.linalg.solve(root, draws.T))
    assert abs(white - np.eye(9)).max() < 0.17 and np.trace(white) == pytest.approx(9, rel=0.05)


def test_the_analytic_covariance_without_a_mask_is_knoxs():
    survey = Survey(FlatGeometry.unmasked(32, 32, 20), [1.0], 0.3, pixel_window=False)
    spectra, counts = PseudoCl(survey, 100, 400, 1, ["EE"]), survey.geometry.mode_counts
    total = 1e-8 + 0.3**2 * np.radians(1 / 60) ** 2
    covariance = spectra.gaussian_covariance(np.full((1, 1, len(counts)), 1e-8))
    assert covariance.item() == pytest.approx(2 * total**2 / counts[100:400].sum(), 1e-5, abs=0)


@pytest.mark.parametrize("shift", [1.0, 0.6])
def test_a_shell_has_the_third_moment_of_a_lognormal(rng, shift):
    geometry = FlatGeometry.unmasked(256, 256, 10)
    draw = geometry.convergence_sampler(
        lambda n: 1e-5 * np.exp(-((np.arange(n + 1) / 200) ** 2))[None], shift
    )
    fields = np.array([geometry.scalar_maps(draw(np.ones((1, 1)), rng)) for _ in range(40)])
    variance = 1e-5 * 200**2 / (4 * np.pi)
    assert np.mean(fields**2) == pytest.approx(variance, rel=0.02)
    third = 3 * variance**2 / shift + variance**3 / shift**3
    assert np.mean(fields**3) == pytest.approx(third, rel=0.06)


def test_skewness_agrees_with_glass_on_the_same_shells(rng):
    ell = np.geomspace(1, 2e4, 100)
    spectra = np.outer([6e-4, 2e-4], 1 / (1 + (ell / 40) ** 2) ** 2)
    shells = Shells(ell, spectra, np.array([[1.0, 0.7]]), np.zeros((1, 2)))
    skewness = []
    sphere = SphereGeometry(Tiles([[0, 360, -90, 90]]), 64)
    for geometry in (sphere, FlatGeometry.unmasked(112, 400, sphere.pixel_arcmin)):
        draw, x = geometry.convergence_sampler(shells.spectra_up_to, 1.0), (geometry.ell / 30) ** 2
        maps = [geometry.scalar_maps(draw(shells.lensing, rng) * x * np.exp(-x)) for _ in range(20)]
        skewness.append(np.mean(np.power(maps, 3)) / np.std(maps) ** 3)
    assert skewness[0] > 0.2 and skewness[1] == pytest.approx(skewness[0], rel=0.08)


def test_biases_act_on_the_same_sky(flat, two_bins):
    survey = Survey(flat, DENSITY, 0)
    simulator = MapSimulator(survey, two_bins)
    biases = ShearBiases(m=np.array([0.1, -0.2]), c1=0.01, c2=np.array([0.0, -0.02]))
    plain, biased = (simulator.draw(np.random.default_rng(3), b).shear for b in (None, biases))
    offsets = np.array([[0.01, 0], [0.01, -0.02]])[..., None] * survey.weights[:, None]
    assert biased == pytest.approx(plain * [[[1.1]], [[0.8]]] + offsets, abs=1e-7)


def test_deep_pixels_have_more_galaxies_that_lie_further_away(flat, two_bins):
    survey, even = (Survey(flat, DENSITY, 0.3, d) for d in (VariableDepth(0.2, 0.1, 0.02), None))
    x = (flat.depth - np.average(flat.depth, weights=flat.coverage)) / flat.depth.std()
    for ratio, slope in ((survey.weights / even.weights, 0.2), (survey.noise / even.noise, 0.2)):
        assert np.polyfit(x, np.log(ratio[0]), 1)[0] == pytest.approx(slope, rel=0.05)
    assert survey.noise_power == pytest.approx(even.noise_power, rel=1e-5, abs=0)
    assert abs(np.average(survey.redshift_offsets, axis=1, weights=survey.weights)).max() < 1e-7

    deepest = int(np.argmax(x))
    lensing = two_bins.lensing + survey.redshift_offsets[:, [deepest]] * two_bins.lensing_slope
    varied, moved = (
        MapSimulator(*pair).true_shear(np.random.default_rng(3))[..., deepest]
        for pair in ((survey, two_bins), (even, replace(two_bins, lensing=lensing)))
    )
    assert survey.redshift_offsets[0, deepest] > 0.02 and varied == pytest.approx(moved, abs=1e-7)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda g, s: Survey(g, [1, -1], 0.3), "density must be positive"),
        (lambda g, s: Survey(g, [1, 1], [0.3] * 3), "`dispersion` must be one"),
        (lambda g, s: MapSimulator(Survey(g, [1], 0.3), s), "sources have 2 bins"),
        (lambda g, s: MapSimulator(Survey(g, [1, 1], 0.3), s, 0.0), "shift must be positive"),
        (lambda g, s: PseudoCl(Survey(g, [1], 0.3), 50, 500, 4), "Use smaller pixels"),
        (lambda g, s: PseudoCl(Survey(g, [1], 0.3), 2, 300, 40), "holds no mode"),
        (lambda g, s: PseudoCl(Survey(g, [1], 0.3), 50, 300, 4, ["EB"]), "EE, BB or both"),
        (lambda g, s: Survey(g.unmasked(8, 8, 9), [1], 0.3, VariableDepth(0.1)), "depth varies"),
    ],
)
def test_bad_input(flat, two_bins, make, cause):
    with pytest.raises(SbiError, match=cause):
        make(flat, two_bins)
