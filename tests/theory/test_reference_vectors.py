"""The shipped pipelines against CSL, KiDS's published theory and a plain CAMB run."""

import camb
import numpy as np
import pytest

COSMOLOGY = "cosmological_parameters"


def test_matches_csl_across_the_prior(build, kids, delta_chi2):
    pipeline, csl = build("kids1000_mock"), np.load(kids / "csl_vectors.npz")
    chi2 = [
        delta_chi2(pipeline.run_parameters(theta), xi)
        for theta, xi in zip(csl["theta"], csl["xi"], strict=True)
    ]
    assert max(chi2[:2]) <= 0.02
    assert np.median(chi2) <= 0.05
    assert max(chi2) <= 0.5


def test_matches_the_published_best_fit(build, kids, delta_chi2):
    best = np.load(kids / "kids_best_fit.npz")
    block = build("kids1000").run_parameters(best["theta"])
    uncut = np.r_[np.ones(135, dtype=bool), np.tile(np.arange(9) >= 3, 15)]
    assert delta_chi2(block, best["xi"][uncut]) <= 0.2
    assert {name: block["data_vector", name].shape for _, name in block.keys("data_vector")} == {
        "xipm_theory": (225,),
        "xipm_data": (225,),
        "xipm_covariance": (225, 225),
    }


def test_converged_at_the_low_density_end_of_the_kids_prior(run, kids, delta_chi2):
    values = {f"{COSMOLOGY}.omch2": "0.051", f"{COSMOLOGY}.h0": "0.82"}
    fast = run("kids1000_kids_prior", values=values)
    slow = run("kids1000_kids_prior", {"camb.high_accuracy": "T", "camb.kmax": "20"}, values)
    assert fast[COSMOLOGY, "sigma_8"] > 1.2
    assert delta_chi2(fast, slow["data_vector", "xipm_theory"]) < 0.005


@pytest.mark.parametrize(
    ("version", "halo", "camb_halo"),
    [
        ("mead2015", {"a": "2.5"}, {"HMCode_A_baryon": 2.5, "HMCode_eta_baryon": 0.68}),
        ("mead2016", {"a": "3", "eta": "0.75"}, {"HMCode_A_baryon": 3, "HMCode_eta_baryon": 0.75}),
        ("mead2020", {"a": None}, {}),
        ("mead2020_feedback", {"a": None, "logT_AGN": "8.2"}, {"HMCode_logT_AGN": 8.2}),
    ],
)
def test_extensions_match_plain_camb(run, version, halo, camb_halo):
    # This dark energy crosses w = -1.
    cosmology = {"sigma_8": None, "A_s": "2.3e-9", "mnu": "0.2", "w": "-0.8", "wa": "-0.7"}
    values = {f"{COSMOLOGY}.{name}": value for name, value in cosmology.items()}
    values |= {f"halo_model_parameters.{name}": value for name, value in halo.items()}
    block = run("demo", {"pipeline.modules": "camb", "camb.halofit_version": version}, values)
    z, k_h, power = block.get_grid("matter_power_nl", "z", "k_h", "p_k")
    parameters = camb.set_params(
        H0=67.4, ombh2=0.0224, omch2=0.12, ns=0.965, As=2.3e-9, mnu=0.2, w=-0.8, wa=-0.7,
        dark_energy_model="ppf", WantCls=False, halofit_version=version, **camb_halo,
    )  # fmt: skip
    parameters.set_matter_power(redshifts=[z[22], 0], kmax=5, nonlinear=True)
    results = camb.get_results(parameters)
    scales = (k_h > 0.01) & (k_h < 5)
    expected = results.get_matter_power_interpolator().P(z[[0, 22]], k_h[scales])
    error = np.abs(power[[0, 22]][:, scales] / expected - 1)
    wiggles = (k_h[scales] > 0.15) & (k_h[scales] < 0.6)  # sampled coarsely on purpose
    assert error[:, wiggles].max() < 0.015
    assert error[:, ~wiggles].max() < 0.005
    assert block[COSMOLOGY, "sigma_8"] == pytest.approx(results.get_sigma8_0(), rel=2e-3)


def test_mock_survey_resembles_the_release(run, kids):
    mock, real = run("demo"), run("kids1000_mock")
    variances = [np.diag(block["data_vector", "xipm_covariance"]) for block in (mock, real)]
    ratio = np.sqrt(variances[0] / variances[1]).reshape(30, 9)
    # The release also has masks, edges and non-Gaussian terms, which matter most at large angles.
    np.testing.assert_allclose(ratio[:, :6], 1, atol=0.15)
    np.testing.assert_allclose(ratio, 1, atol=0.35)
    assert not mock.has_value("data_vector", "xipm_data")
