"""Each step of the chain against a closed form or a direct integral."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import jv

from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory import kids_like_survey
from sbi_sampler.theory.alignments import Alignments
from sbi_sampler.theory.correlation_functions import ANGLES, ARCMIN, correlation_functions
from sbi_sampler.theory.gaussian_covariance import gaussian_covariance
from sbi_sampler.theory.limber import MULTIPOLES, shear_spectra
from sbi_sampler.theory.power_grid import PowerGrid
from sbi_sampler.theory.redshift_distribution import normalised, shifted
from sbi_sampler.theory.scale_cuts import points_within
from sbi_sampler.theory.twopoint_layout import (
    Layout,
    angular_nodes,
    theory_vector,
    with_logarithmic_bins,
)

HUBBLE_DISTANCE = 2997.92458
LAYOUT = Layout(np.array([0, 0, 1, 1]), np.zeros(4, int), np.array([0, 1, 0, 1]), np.full(4, 3.0))


def einstein_de_sitter_distance(z):
    return 2 * HUBBLE_DISTANCE * (1 - (1 + z) ** -0.5)


def einstein_de_sitter_spectrum(ell, alignments, zmax=2.0):
    """For sources with n = z (2 - z), and P = a^2 / k."""
    z, k_h = np.linspace(0, zmax, 200), np.geomspace(1e-3, 10, 30)
    power = PowerGrid(z, k_h, np.outer((1 + z) ** -2, 1 / k_h))
    source_z = np.linspace(0, 2, 50)
    sources = normalised(source_z, (source_z * (2 - source_z))[None])
    distance = einstein_de_sitter_distance(z)
    return shear_spectra(ell, sources, z, distance, power, power, 1.0, alignments)[0, 0]


@pytest.mark.parametrize("alignments", [Alignments(0.0), Alignments(2.0, alpha=-1.5, z0=0.62)])
def test_limber_against_direct_integration(alignments):
    def density(z):
        return 0.75 * z * (2 - z)

    def integrand(z):
        chi, dchi_dz = einstein_de_sitter_distance(z), HUBBLE_DISTANCE * (1 + z) ** -1.5
        behind = quad(lambda s: density(s) * (1 - chi / einstein_de_sitter_distance(s)), z, 2)[0]
        lensing = 1.5 * (1 + z) * chi * behind / HUBBLE_DISTANCE**2
        amplitude = alignments.a * ((1 + z) / (1 + alignments.z0)) ** alignments.alpha
        intrinsic = -amplitude * 0.013877 * (1 + z) * density(z) / dchi_dz
        return (lensing + intrinsic) ** 2 * dchi_dz / (chi * (1 + z) ** 2)

    ell = np.array([2.0, 300.0, 1e5])
    expected = quad(integrand, 0, 2)[0] / (ell + 0.5)
    np.testing.assert_allclose(einstein_de_sitter_spectrum(ell, alignments), expected, rtol=5e-4)


def test_sources_beyond_the_power_spectrum_are_refused():
    with pytest.raises(SbiError, match="Raise CAMB's zmax to 2"):
        einstein_de_sitter_spectrum(np.array([10.0]), Alignments(0.0), zmax=1.5)


def test_hankel_transforms_of_an_exponential():
    scale = 5 * ARCMIN
    plus, minus = correlation_functions(MULTIPOLES, np.exp(-scale * MULTIPOLES))
    r = np.hypot(scale, ANGLES)
    expected_plus = scale / r**3 / (2 * np.pi)
    expected_minus = (scale + 4 * r) / r**3 * (ANGLES / (r + scale)) ** 4 / (2 * np.pi)
    used = (ANGLES > 0.5 * ARCMIN) & (ANGLES < 300 * ARCMIN)
    np.testing.assert_allclose(plus[used], expected_plus[used], rtol=2e-3)
    np.testing.assert_allclose(minus[used], expected_minus[used], rtol=2e-3)


def test_points_and_bin_averages_of_a_power_law():
    amplitude = np.array([[[1, 2], [2, 0]], [[3, 4], [4, 0]]])
    xi = amplitude[..., None] * ARCMIN / ANGLES
    layout = with_logarithmic_bins(LAYOUT, 1, 25, 2)
    for bin_average, expected in ((False, 1 / 3), (True, 2 / (1 + 5))):
        vector = theory_vector(layout, angular_nodes(layout, bin_average), ANGLES, xi)
        np.testing.assert_allclose(vector, np.arange(1, 5) * expected, rtol=1e-6)
    squared = theory_vector(layout, angular_nodes(layout, True), ANGLES, xi**2)
    assert squared[0] == pytest.approx(2 * np.log(5) / (25 - 1), rel=1e-6)


def test_a_pairs_own_cut_replaces_the_general_one():
    cuts = {"angle_range_xim": (4, 300), "angle_range_xim_2_1": (1, 300)}
    assert points_within(LAYOUT, cuts).tolist() == [True, True, False, True]


def test_mock_distributions_have_the_published_moments_and_shift_upwards():
    sources = kids_like_survey.redshift_distribution()
    z = sources.z
    mean = np.trapezoid(z * sources.n, z)
    spread = np.sqrt(np.trapezoid(z**2 * sources.n, z) - mean**2)
    np.testing.assert_allclose(mean, [0.257, 0.403, 0.564, 0.792, 0.984], atol=5e-4)
    np.testing.assert_allclose(spread, [0.16, 0.16, 0.20, 0.16, 0.25], atol=5e-4)
    shifts = np.array([0.013, -0.02, 0.0, 0.05, -0.031])
    moved = np.trapezoid(z * shifted(sources, shifts).n, z)
    np.testing.assert_allclose(moved - mean, shifts, atol=1e-4)


def test_gaussian_covariance_of_shape_noise_alone():
    noise, edges, area = np.array([2.0, 3.0]), np.array([1.0, 2.0, 5.0]), 0.25
    covariance = gaussian_covariance(MULTIPOLES, np.zeros((2, 2, 120)), noise, area, edges)
    # 2 sigma_i^2 sigma_j^2 over the number of pairs, which within one bin is halved.
    variance = np.outer([2 * 2 * 2, 2 * 3, 2 * 3 * 3], 2 / (np.pi * np.array([3, 21]) * ARCMIN**2))
    np.testing.assert_allclose(covariance, np.diag(np.tile(variance.ravel(), 2)) / area)


def test_gaussian_covariance_of_signal_against_direct_integration():
    def spectrum(ell):
        return np.exp(-ell / 300)

    edges, noise, area = np.array([19.99, 20.01]), 0.3, 0.25
    spectra = spectrum(MULTIPOLES)[None, None]
    covariance = gaussian_covariance(MULTIPOLES, spectra, np.array([noise]), area, edges)

    def integrand(ell):
        x = ell * 20 * ARCMIN
        return ell * jv(0, x) * jv(4, x) * spectrum(ell) * (spectrum(ell) + 2 * noise)

    expected = quad(integrand, 0, 8000, limit=200)[0] / (np.pi * area)
    assert covariance[0, 1] == pytest.approx(expected, rel=1e-3)
