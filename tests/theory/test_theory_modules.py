"""The modules as CosmoSIS runs them: what they accept, write and refuse."""

import numpy as np
import pytest
import yaml

from sbi_sampler.core.errors import SbiError

COSMOLOGY = "cosmological_parameters"
NO_SHIFTS = {f"nofz_shifts.uncorr_bias_{i}": None for i in range(1, 6)}


@pytest.mark.parametrize("name", ["s_8", "s_8_input", "a_s"])
def test_every_amplitude_gives_the_same_cosmology(run, name):
    options = {"pipeline.modules": "camb", "camb.kmax": "2"}
    first = run("demo", options)
    omega_m = (0.0224 + 0.120 + 0.06 / 93.14) / 0.674**2
    assert first[COSMOLOGY, "omega_m"] == pytest.approx(omega_m, rel=1e-4)
    assert first[COSMOLOGY, "s_8"] == pytest.approx(0.811 * np.sqrt(omega_m / 0.3), rel=1e-4)
    assert first[COSMOLOGY, "a_s"] == pytest.approx(2.1e-9, rel=0.01)  # Planck 2018
    value = str(first[COSMOLOGY, name.removesuffix("_input")])
    second = run("demo", options, {f"{COSMOLOGY}.sigma_8": None, f"{COSMOLOGY}.{name}": value})
    assert second[COSMOLOGY, "sigma_8"] == pytest.approx(0.811)
    np.testing.assert_allclose(
        second["matter_power_nl", "p_k"], first["matter_power_nl", "p_k"], rtol=1e-5
    )


def test_a_camb_failure_is_a_failed_point_and_does_not_spoil_the_next(build):
    pipeline = build("demo", {"pipeline.modules": "camb"}, {f"{COSMOLOGY}.wa": "-2 0 2"})
    good = pipeline.start_vector()
    bad = np.where([p.name == "wa" for p in pipeline.varied_params], 1.5, good)
    before = pipeline.run_parameters(good)["matter_power_nl", "p_k"]
    assert pipeline.run_parameters(bad) is None
    np.testing.assert_array_equal(pipeline.run_parameters(good)["matter_power_nl", "p_k"], before)


def test_two_bins_with_shifts_and_multiplicative_bias(run, two_bin_file, tmp_path):
    path = str(two_bin_file())
    (tmp_path / "shifts.txt").write_text("4e-4 2e-4\n2e-4 2e-4\n")
    options = {"source_nz.nz_file": path, "twopoint_vector.data_file": path}
    correlated = run(
        "demo",
        options | {"nz_shifts.covariance": str(tmp_path / "shifts.txt")},
        NO_SHIFTS | {"nofz_shifts.uncorr_bias_1": "1", "nofz_shifts.uncorr_bias_2": "-2"},
    )
    assert [correlated["nofz_shifts", f"bias_{i}"] for i in (1, 2)] == pytest.approx([0.02, -0.01])
    values = {"nofz_shifts.bias_1": "0.02", "nofz_shifts.bias_2": "-0.01"}
    values |= {"shear_calibration_parameters.m1": "0.1", "shear_calibration_parameters.m2": "0"}
    biased = run("demo", options | {"nz_shifts.covariance": ""}, NO_SHIFTS | values)
    ratio = biased["data_vector", "xipm_theory"] / correlated["data_vector", "xipm_theory"]
    np.testing.assert_allclose(ratio, np.tile(np.repeat([1.21, 1.1, 1], 4), 2))


@pytest.mark.parametrize(
    ("options", "values", "message"),
    [
        ({}, {f"{COSMOLOGY}.omega_k": "-0.1 0 0.1"}, "flat space"),
        ({}, {f"{COSMOLOGY}.omega_k": "0.01"}, "flat space"),
        ({}, {f"{COSMOLOGY}.S_8": "0.8"}, "has sigma_8 and s_8"),
        ({}, {f"{COSMOLOGY}.sigma_8": None}, "exactly one of"),
        ({}, {f"{COSMOLOGY}.m_nu": "0.1"}, "Did you mean `mnu`"),
        ({}, {f"{COSMOLOGY}.h0": None}, "needs h0"),
        ({}, {"halo_model_parameters.logT_AGN": "7.8"}, "not support halo_model_parameters/logt"),
        ({"camb.halofit_version": "mead2020"}, {}, "not support halo_model_parameters/a"),
        ({}, {"nofz_shifts.uncorr_bias_6": "0"}, "not support nofz_shifts/uncorr_bias_6"),
        ({}, {"nofz_shifts.uncorr_bias_5": None}, "needs uncorr_bias_5"),
        ({}, {"nofz_shifts.bias_1": "0.01"}, "not support nofz_shifts/bias_1"),
        ({}, {"intrinsic_alignment_parameters.a2": "1"}, "not support intrinsic.*/a2"),
        ({}, {"shear_calibration_parameters.m1": "0"}, "needs m2, m3, m4, m5"),
        ({}, {"shear_calibration_parameter.m1": "0"}, r"has \[shear_calibration_parameter\]"),
        ({"camb.k_max": "5"}, {}, "no option k_max. Did you mean `kmax`"),
        ({"camb.nz": "many"}, {}, "whole number"),
        ({"camb.nz": "2"}, {}, "nz from 4"),
        ({"camb.halofit_version": "takahashi"}, {}, "must be one of"),
        ({"source_nz.nz_file": "absent.fits"}, {}, "absent.fits does not exist"),
        ({"source_nz.nz_file": ""}, {}, "needs the option nz_file"),
        ({"twopoint_vector.angle_range_xim": "4"}, {}, "must be 2 numbers"),
        ({"twopoint_vector.angle_range_xim_1_6": "4 300"}, {}, "matches no data"),
        ({"twopoint_vector.log_bins": "0.5 300 4"}, {}, "do not fall one each"),
    ],
)
def test_refused_at_set_up(build, options, values, message):
    with pytest.raises(SbiError, match=message):
        build("demo", options, values)


def test_parameters_for_other_modules_have_a_way_through(run):
    options = {"pipeline.modules": "camb", "camb.other_parameters": f"{COSMOLOGY}/ta*"}
    block = run("demo", options, {f"{COSMOLOGY}.tau": "0.05", "my_section.x": "1.0"})
    assert block[COSMOLOGY, "tau"] == 0.05


def test_an_earlier_module_can_supply_parameters(run, tmp_path):
    module = tmp_path / "supplies_amplitude.py"
    module.write_text(
        f"def setup(options): return 0\ndef execute(block, config):\n"
        f"    block['{COSMOLOGY}', 'sigma_8'] = 0.5\n"
        f"    block['{COSMOLOGY}', 'n_s'] = 1.0\n"
        f"    return 0\n"
    )
    options = {"pipeline.modules": "mine camb", "mine.file": str(module)}
    block = run("demo", options, {f"{COSMOLOGY}.sigma_8": None, f"{COSMOLOGY}.n_s": None})
    assert block[COSMOLOGY, "s_8"] == pytest.approx(0.5 * (0.3149 / 0.3) ** 0.5, rel=1e-3)


def test_absent_release_files_name_the_command(build, tmp_path, monkeypatch):
    monkeypatch.setenv("KIDS_DATA_DIR", str(tmp_path))
    with pytest.raises(SbiError, match="Run `cosmosis-sbi data`"):
        build("kids1000")


@pytest.mark.parametrize(
    "name",
    [
        *("camb", "source_nz", "nz_shifts", "shear_cl", "xipm", "twopoint_vector"),
        *("cosebis", "band_powers", "cl_vector"),
    ],
)
def test_module_descriptions_list_the_real_options(build, repo, name):
    description = yaml.safe_load((repo / "modules" / name / "module.yaml").read_text())
    file = f"modules/{name}/{description['interface']}"
    with pytest.raises(SbiError, match="Choose from: ") as refusal:
        build("demo", {"pipeline.modules": name, f"{name}.file": file, f"{name}.qqq": "1"})
    options = str(refusal.value).split("Choose from: ")[1].rstrip(".").split(", ")
    assert {key for key in description["params"] if "<" not in key} == set(options)
