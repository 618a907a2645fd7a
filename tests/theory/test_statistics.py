"""COSEBIs and band powers, against their definitions and the KiDS-1000 data."""

import numpy as np
import pytest
from astropy.io import fits
from scipy import integrate, special

from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.correlation_functions import ARCMIN
from sbi_sampler.theory.limber import MULTIPOLES
from sbi_sampler.theory.statistics.band_powers import BandPowers
from sbi_sampler.theory.statistics.cosebis import Cosebis

CORE = 2 * ARCMIN
SPECTRUM = np.exp(-CORE * MULTIPOLES)
CHAIN = "camb source_nz nz_shifts shear_cl"


def exact_xi(theta):
    """The Hankel transforms of `SPECTRUM`, of orders 0 and 4."""
    radius = np.hypot(CORE, theta)
    minus = (CORE + 4 * radius) * (theta / (radius + CORE)) ** 4
    return np.array([np.full_like(theta, CORE), minus]) / (2 * np.pi * radius**3)


@pytest.mark.parametrize("angles", [(0.5, 300), (0.05, 1200), (100, 250), (1, 2)])
def test_cosebi_filters_are_orthonormal_and_blind_to_ambiguous_modes(angles):
    theta = np.geomspace(*angles, 40_001) * ARCMIN
    filters, x = Cosebis(*angles, 20).filters(theta), theta / theta[-1]
    products = [integrate.simpson(filters * row, x=x) / (1 - x[0]) for row in filters]
    np.testing.assert_allclose(products, np.eye(20), atol=1e-8)
    for power in (1, 3):
        np.testing.assert_allclose(integrate.simpson(filters * x**power, x=x), 0, atol=1e-8)
    crossings = (np.diff(np.sign(filters)) != 0).sum(axis=1)
    np.testing.assert_array_equal(crossings, np.arange(2, 22))
    assert (filters[:, -1] > 0).all()


def test_the_first_filter_has_the_norm_and_roots_that_kids_tabulates():
    z = np.linspace(0, np.log(600), 9)
    expected = 0.37596958 * (z - 5.0883097) * (z - 6.2059688)
    ours = Cosebis(0.5, 300, 1).filters(0.5 * ARCMIN * np.exp(z))[0]
    np.testing.assert_allclose(ours, expected, rtol=1e-6)


def test_cosebis_of_a_spectrum_with_a_known_transform():
    cosebis, theta = Cosebis(0.5, 300, 20), np.geomspace(0.5, 300, 20_001) * ARCMIN
    expected = integrate.simpson(theta * cosebis.filters(theta) * exact_xi(theta)[0], x=theta)
    np.testing.assert_allclose(cosebis(MULTIPOLES, SPECTRUM), expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize("delta_x", [0.0, 0.5])
def test_band_powers_of_a_spectrum_with_a_known_transform(delta_x):
    powers = BandPowers(100, 1500, 3, 0.5, 300, delta_x)
    x = np.linspace(np.log(0.5) - delta_x / 2, np.log(300) + delta_x / 2, 2001)
    theta, from_end = np.exp(x) * ARCMIN, np.minimum(x - x[0], x[-1] - x)
    taper = (1 - np.cos(np.pi * np.minimum(from_end / delta_x, 1))) / 2 if delta_x else 1
    nodes, weights = np.polynomial.legendre.leggauss(48)
    expected = []
    for low, high in zip(powers.edges[:-1], powers.edges[1:], strict=True):
        ell = (low + high + (high - low) * nodes) / 2
        bessel = special.jv(np.array([0, 4])[:, None, None], theta[:, None] * ell)
        filters = bessel @ (ell * weights) * (high - low) / 2
        integrand = theta**2 * taper * (filters * exact_xi(theta)).sum(axis=0)
        expected.append(np.pi * integrate.simpson(integrand, x=x) / np.log(high / low))
    np.testing.assert_allclose(powers(MULTIPOLES, SPECTRUM), expected, rtol=1e-4)


def test_band_powers_from_nearly_all_angles_are_means_of_the_spectrum():
    powers = BandPowers(200, 3000, 5, 0.1, 700, 1.0)
    integral = -np.exp(-CORE * powers.edges) * (1 + CORE * powers.edges) / CORE**2
    expected = np.diff(integral) / np.diff(np.log(powers.edges))
    np.testing.assert_allclose(powers(MULTIPOLES, SPECTRUM), expected, rtol=0.01)


@pytest.mark.parametrize(
    ("name", "points", "lowest_chi2"), [("cosebis", 75, 82.1), ("band_powers", 120, 152.0)]
)
def test_the_kids_data_are_fitted_by_the_best_fit_of_kids(build, kids, name, points, lowest_chi2):
    """That fit is to three probes, so it lies a little above the least chi2 of each statistic."""
    options = {"pipeline.modules": f"{CHAIN} {name} gaussian_like"}
    options |= {f"pipeline.{kind}": f"ini/paper_{kind}.ini" for kind in ("values", "priors")}
    pipeline = build(f"kids1000_{name}", options)
    block = pipeline.run_parameters(np.load(kids / "kids_best_fit.npz")["theta"])
    assert block["data_vector", f"{name}_covariance"].shape == (points, points)
    assert 0 < block["data_vector", f"{name}_chi2"] - lowest_chi2 < 6


@pytest.mark.parametrize(
    ("name", "section", "extension", "cuts", "kept"),
    [
        ("cosebis", "cosebis", "En", {"mode_range": "2 4", "mode_range_2_1": "0 0"}, (2, 4)),
        (
            "band_powers",
            "bandpower_shear_e",
            "PeeE",
            {"ell_range": "150 500", "ell_range_1_2": "0 0"},
            (150, 500),
        ),
    ],
)
def test_cuts_keep_theory_data_and_covariance_in_step(
    run, kids, name, section, extension, cuts, kept
):
    options = {f"{name}.{option}": value for option, value in cuts.items()}
    block = run(f"kids1000_{name}", options | {"pipeline.modules": f"{CHAIN} {name}"})
    with fits.open(next(kids.glob("cosebis_*" if name == "cosebis" else "bp_*"))) as file:
        table, matrix = np.array(file[extension].data), np.array(file["COVMAT"].data)
    is_cut_pair = (table["BIN1"] == 1) & (table["BIN2"] == 2)
    rows = np.flatnonzero((kept[0] <= table["ANG"]) & (table["ANG"] <= kept[1]) & ~is_cut_pair)
    theory = [block[section, f"bin_{j}_{i}"][mode - 1] for i, j, mode, *_ in table[rows]]
    np.testing.assert_allclose(block["data_vector", f"{name}_theory"], theory, rtol=1e-12)
    np.testing.assert_array_equal(block["data_vector", f"{name}_data"], table["VALUE"][rows])
    rows += len(matrix) - len(table)  # the band powers follow another probe
    np.testing.assert_allclose(block["data_vector", f"{name}_covariance"], matrix[rows][:, rows])


def test_without_data_only_the_section_is_written(run):
    options = {"cosebis.file": "modules/cosebis/sbi_cosebis.py"}
    options |= {"cosebis.theta_min": "2", "cosebis.theta_max": "200"}
    block = run("demo", options | {"pipeline.modules": f"{CHAIN} cosebis"})
    expected = Cosebis(2, 200, 5)(block["shear_cl", "ell"], block["shear_cl", "bin_4_2"])
    np.testing.assert_allclose(block["cosebis", "bin_4_2"], expected)
    assert block["cosebis", "n"].tolist() == [1, 2, 3, 4, 5]
    assert not block.has_section("data_vector")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("cosebis", {"theta_min": "2"}, "measured with theta_min = 0.5"),
        ("cosebis", {"theta_min": "400"}, "must rise"),
        ("cosebis", {"theta_max": "2000"}, "within 0.05 to 1200"),
        ("cosebis", {"n_max": "21"}, "from 1 to 20"),
        ("cosebis", {"mode_range": "6 9"}, "leave no data. The points span 1 to 5"),
        ("cosebis", {"mode_range_1_6": "1 2"}, "named like mode_range or mode_range_1_2"),
        ("cosebis", {"mode_range": "1 2", "data_file": ""}, "no data_file to cut"),
        ("cosebis", {"data_file": "kids_like"}, "has only xi"),
        ("cosebis", {"data_file": "bp_*"}, "no extension EN. It has: COVMAT, PNEE"),
        ("cosebis", {"data_file": "bp_*", "data_set": "PeeE"}, "run from 118.442 to"),
        ("band_powers", {"delta_x": "0"}, "measured with delta_x = 0.5"),
        ("band_powers", {"delta_x": "-1"}, "delta_x must be from 0"),
        ("band_powers", {"theta_max": "1000"}, "within 0.0642 to 934.6"),
        ("band_powers", {"nbands": "16"}, "118.4, which is not the centre"),
        ("band_powers", {"l_max": "1000"}, "cut with ell_range"),
        ("band_powers", {"l_max": "1e5"}, "within 1 to 20,000"),
        ("band_powers", {"nbands": "0"}, "from 1 to 100"),
    ],
)
def test_refused_at_set_up(build, kids, name, options, message):
    if "*" in options.get("data_file", ""):
        options = options | {"data_file": str(next(kids.glob(options["data_file"])))}
    edits = {f"{name}.{option}": value for option, value in options.items()}
    with pytest.raises(SbiError, match=message):
        build(f"kids1000_{name}", edits | {"pipeline.modules": name})


def test_data_with_more_bins_than_the_sources_are_refused_at_set_up(build, kids, two_bin_file):
    options = {"pipeline.modules": "source_nz cosebis", "source_nz.nz_file": str(two_bin_file())}
    with pytest.raises(SbiError, match="more redshift bins than the theory's 2"):
        build("kids1000_cosebis", options)
