"""The modules, the `measure` command and the report, on a small survey that needs no files."""

import re

import numpy as np
import pytest
import yaml
from cosmosis.runtime import Inifile, LikelihoodPipeline

from sbi_sampler.checks.goodness_of_fit import GoodnessOfFit
from sbi_sampler.cli.main import main
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.maps import options as map_options
from sbi_sampler.cosmosis.pipeline.fingerprint import fingerprint
from sbi_sampler.inference.posterior import Diagnostics
from sbi_sampler.report.page import write_page
from sbi_sampler.report.record import Result, RunRecord
from sbi_sampler.runs.fingerprint import changes
from tests.maps.galaxies import galaxies_on, write_catalogue

INI = "pipelines/kids1000_maps_mock.ini"
STATISTICS = ("pseudo_cl", "third_moments", "peak_counts", "l1_norm")
THEORY = "camb source_nz nz_shifts matter_shells shear_maps"


@pytest.fixture
def small(repo, tmp_path, monkeypatch):
    """The options that shrink the shipped mock."""
    monkeypatch.chdir(repo)
    (tmp_path / "tiles.txt").write_text("350 2 -4 3 0.9\n2 10 -3 3 0.6")
    return {
        "output.filename": f"{tmp_path}/run.txt",
        "source_nz.nz_file": "kids_like",
        "nz_shifts.covariance": "kids_like",
        "shear_maps.footprint": f"{tmp_path}/tiles.txt",
        "shear_maps.nside": "128",
        "pseudo_cl.bands": "2",
        **{f"{name}.multipoles": "40 190" for name in STATISTICS},
    }


@pytest.fixture
def build(small):
    def build(options=None, values=None):
        def keyed(dotted):
            return {tuple(key.split(".")): value for key, value in dotted.items()}

        values_ini = Inifile("ini/maps/values.ini", override=keyed(values or {}))
        ini = Inifile(INI, override=keyed(small | (options or {})))
        return LikelihoodPipeline(ini, values=values_ini)

    return build


def run(pipeline, seed=0):
    block = running.starting_block(pipeline, pipeline.start_vector(), seed)
    return running.run_all(pipeline.modules, block)


def vector(block, role="simulation"):
    return block["data_vector", f"maps_{role}"]


def arguments(options):
    return ["-p", *(f"{key}={value}" for key, value in options.items())]


def test_the_sampler_redraws_from_the_maps(small, capsys):
    assert main(["check", INI, *arguments(small)]) == 0
    assert "8 noisy draws, rerunning from shear_maps" in capsys.readouterr().out


def test_a_seed_fixes_the_draw_and_the_mock_is_a_draw_at_the_truth(build):
    pipeline = build(
        {"map_vector.truth": "ini/maps/values.ini", "map_vector.observation_seed": "7"}
    )
    first, other, again = (run(pipeline, seed) for seed in (7, 8, 7))
    assert np.array_equal(vector(first), vector(again))
    assert np.array_equal(vector(first), vector(other, "data"))
    assert (vector(first) != vector(other))[:30].all()
    assert not first.has_value("data_vector", "maps_theory")


def test_parameters_reach_the_maps(build):
    spectra = {"map_vector.statistics": "pseudo_cl"}
    m = {f"shear_calibration_parameters.m{i}": "0.1" for i in range(1, 6)}
    c = {f"additive_bias_parameters.c{k}_{i}": f"{k / 100}" for i in range(1, 6) for k in (1, 2)}
    plain, scaled, offset, shifted = (
        run(build(spectra, values))
        for values in ({}, m, c, {"shell_parameters.shift": "0.5 0.7 1"})
    )
    assert vector(scaled, "theory") == pytest.approx(1.21 * vector(plain, "theory"), 1e-9, 0)
    added = offset["shear_maps", "shear"] - plain["shear_maps", "shear"]
    assert added.mean(axis=2) == pytest.approx(np.tile([0.01, 0.02], (5, 1)), rel=1e-4)
    assert not offset.has_value("data_vector", "maps_theory")
    assert np.array_equal(vector(shifted, "theory"), vector(plain, "theory"))
    assert (vector(shifted) != vector(plain)).all()


def test_the_sphere_serves_the_same_statistics(build):
    options = {"shear_maps.geometry": "sphere", "shear_maps.nside": "32"}
    options |= {f"{name}.multipoles": "10 48" for name in STATISTICS}
    options |= {"matter_shells.edges": "0 0.5 2", "shear_maps.depth_redshift": "0.02"}
    simulation = vector(run(build(options)))
    assert len(simulation) == 142 and np.isfinite(simulation).all() and simulation[:80].all()


@pytest.fixture
def examples(repo):
    return re.findall(r"```python\n(.*?)```", (repo / "docs" / "maps.md").read_text(), re.S)


def test_the_manuals_python(examples, shells):
    exec(examples[1], names := {"shells": shells})
    assert names["spectra"].shape == (2, 15, 6) and np.shape(names["moments"]) == (2, 5, 5)


def test_the_manuals_own_statistic(build, examples, tmp_path):
    (tmp_path / "kurtosis.py").write_text(examples[0].replace("76, 712", "40, 190"))
    options = {"pipeline.modules": f"{THEORY} kurtosis map_vector"}
    options |= {"kurtosis.file": f"{tmp_path}/kurtosis.py", "map_vector.statistics": "kurtosis"}
    assert vector(run(build(options))) == pytest.approx(np.full(5, 3), abs=0.8)


def test_a_module_that_changes_the_maps_is_heeded(build, tmp_path):
    (tmp_path / "doubling.py").write_text(
        "def execute(block):\n"
        "    block['shear_maps', 'shear'] *= 2\n"
        "    block['shear_maps', 'noise_power'] *= 4\n"
        "    return 0\n"
    )
    spectra = {"map_vector.statistics": "pseudo_cl", "doubling.file": f"{tmp_path}/doubling.py"}
    changed = run(build(spectra | {"pipeline.modules": f"{THEORY} doubling pseudo_cl map_vector"}))
    assert vector(changed) == pytest.approx(4 * vector(run(build(spectra))), 1e-9, 0)
    assert not changed.has_value("data_vector", "maps_theory")


def test_measure_gives_the_vector_of_the_maps_behind_a_catalogue(
    build, small, tmp_path, rng, capsys
):
    pipeline = build()
    block, source = run(pipeline), pipeline.modules[4].data
    survey = source.survey
    shear = block["shear_maps", "shear"] / survey.weights[:, None]  # with its noise
    rows = galaxies_on(shear, survey.geometry, source.footprint, 600_000, 0, rng)
    path, observed = write_catalogue(tmp_path / "a.fits", rows), tmp_path / "observed.npz"
    real = {"map_vector.truth": "", "map_vector.data": str(observed)}
    with pytest.raises(SbiError, match="Write it with `cosmosis-sbi measure`"):
        run(build(real))

    assert main(["measure", INI, str(path), "-o", str(observed), *arguments(small | real)]) == 0
    assert "WARNING: bin" in capsys.readouterr().out  # these galaxies have no noise of their own
    measured, expected = vector(run(build(real), seed=1), "data"), vector(block)
    l1_norm, cross = slice(-14, None), [2, 3, 6, 7, 8, 9]
    assert measured[l1_norm] == pytest.approx(expected[l1_norm], abs=0.03)
    assert np.corrcoef(measured[30:80], expected[30:80])[0, 1] > 0.95
    assert np.corrcoef(measured[cross], expected[cross])[0, 1] > 0.95
    with pytest.raises(SbiError, match=r"measured in another way.*\[l1_norm\] scales"):
        run(build(real | {"l1_norm.scales": "3 10"}))


@pytest.mark.parametrize("is_blind", [False, True])
def test_the_report_shows_a_map_and_the_statistics(build, tmp_path, is_blind):
    data = vector(run(build()), "data")

    def figures(observation):
        fit = GoodnessOfFit(0.5, None, observation, 0.9 * observation, 0.1 + abs(observation))
        result = Result("trusted", True, Diagnostics((), None, fit, None, None))
        page = tmp_path / "run.sbi" / "report.html"
        write_page(RunRecord(is_blind=is_blind, result=result), page, "run", None)
        return set(re.findall(r'id="figure-(map|statistics)"', page.read_text()))

    assert figures(np.r_[1.0, data]) == ({"statistics"} if is_blind else {"map", "statistics"})
    assert not is_blind or not figures(2 * data)


def test_a_new_model_version_changes_the_fingerprint(build, monkeypatch):
    def labels():
        pipeline = build()
        return fingerprint(pipeline, pipeline.modules, {})

    first = labels()
    assert not any("model_version" in label for label in first)
    monkeypatch.setattr(map_options, "MODEL_VERSION", 2)
    assert "[shear_maps] model_version (or its file)" in changes(first, labels())


@pytest.mark.parametrize("section", ["matter_shells", "shear_maps", "map_vector"])
def test_module_descriptions_list_the_real_options(build, repo, section):
    description = yaml.safe_load((repo / "modules" / section / "module.yaml").read_text())
    with pytest.raises(SbiError, match="Choose from: ") as refusal:
        build({f"{section}.qqq": "1"})
    options = str(refusal.value).split("Choose from: ")[1].rstrip(".").split(", ")
    assert set(description["params"]) == set(options)


@pytest.mark.parametrize(
    ("options", "values", "cause"),
    [
        ({"shear_maps.density": "1 2"}, {}, "density has 2 values, but there are 5 bins"),
        ({"shear_maps.dispersion": "low"}, {}, "must be one or more numbers"),
        ({"shear_maps.geometry": "spher"}, {}, "Did you mean `sphere`"),
        ({"shear_maps.model_version": "99"}, {}, "this release's map model"),
        ({"pseudo_cl.statistic": "peaks"}, {}, "Did you mean `peak_counts`"),
        ({"pseudo_cl.scales": "3"}, {}, "has no option scales"),
        ({"pipeline.modules": "pseudo_cl"}, {}, "must come after the shear_maps module"),
        ({"map_vector.data": "a.txt"}, {}, "exactly one of `data` and `truth`"),
        ({"map_vector.data": "kids1000", "map_vector.truth": ""}, {}, "decouple = T"),
        ({}, {"shear_calibration_parameters.m1": "0.1"}, "needs m2, m3, m4, m5"),
        ({}, {"shell_parameters.shfit": "1.0"}, "Did you mean `shift`"),
    ],
)
def test_bad_input_is_refused_at_set_up(build, options, values, cause):
    with pytest.raises(SbiError, match=cause):
        build(options, values)
