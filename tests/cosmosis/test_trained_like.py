"""A finished run as a likelihood module, under other samplers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from cosmosis.runtime import Inifile, LikelihoodPipeline
from scipy import special, stats

from sbi_sampler import SbiError, infer, tension
from sbi_sampler.cli.commands.path import shipped_folder
from sbi_sampler.cli.main import main
from tests.toys.toy_modules import DATA, chi2, model, tie
from tests.toys.toy_project import GRID, VALUES, Project, assert_posterior, read_chain

FILE = shipped_folder("modules") / "trained_like" / "sbi_trained_like.py"
SECOND = DATA + 0.2345678


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`plain` has a tight prior. The others hold a further term, and `second` has other data."""
    folders = {}
    for name, modules, offset in (
        ("plain", "Theory Gaussian", 0.0),
        ("tied", "Theory Gaussian PriorModule", 0.0),
        ("second", "Theory Gaussian PriorModule", 0.2345678),
    ):
        folders[name] = tmp_path_factory.mktemp(name)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folders[name])
            priors = {"a": "gaussian 0.3 0.3"} if name == "plain" else None
            Project(
                modules,
                VALUES | {"w": -1.0},
                priors=priors,
                Gaussian={"offset": offset},
                sbi={"samples": 1000},
            ).run()
    return {name: folder / "out put" / "chain.txt" for name, folder in folders.items()}


def project(trained, others="", values=VALUES, **sections):
    """`trained` holds the options of each listing of the module."""
    sections |= {name: {"file": FILE, "setup": "setup", **own} for name, own in trained.items()}
    return Project(" ".join([*trained, others]), values, **sections)


def gaussian(a, b, data=DATA):
    return -chi2(model(a, b), data) / 2


def test_emcee_finds_the_posterior_from_afar_with_the_prior_counted_once(runs):
    emcee = {"walkers": 16, "samples": 500, "nsteps": 500, "random_start": "T"}
    np.random.seed(0)  # noqa: NPY002
    sections = {"runtime": {"sampler": "emcee"}, "emcee": emcee}
    chain = project({"toy": {"run": runs["plain"]}}, "PriorModule", **sections).run()
    assert (chain["post"][:16] < -50).any()
    chain = {name: values[1600:] for name, values in chain.items()}
    assert_posterior(chain, lambda a, b: gaussian(a, b) + tie(a, b), shift=0.2, width=0.12)
    assert np.mean(chain["support--toy_strain"] > 1) < 0.01


def test_polychord_on_two_runs_that_share_a_term(runs):
    """Its range is wider than the trained one, where the likelihood is zero."""
    trained = {
        "one": {"run": runs["tied"], "other_terms": "keep"},
        "two": {"run": runs["second"], "other_terms": "drop"},
    }
    polychord = {"live_points": 60, "num_repeats": 6, "random_seed": 1, "cluster_posteriors": "F"}
    sections = {"runtime": {"sampler": "polychord"}, "polychord": polychord}
    both = project(trained, values=VALUES | {"b": "-1 0.3 5"}, **sections)
    ended = both.command("cosmosis", "pipeline.ini")  # PolyChord may end its process
    assert ended.returncode == 0, ended.stderr
    lines = Path("out put/chain.txt").read_text().splitlines()
    found = dict(line[1:].split("=") for line in lines if line.startswith("#log_z"))
    values = gaussian(*GRID) + gaussian(*GRID, SECOND) + tie(*GRID)
    exact = special.logsumexp(values) - np.log(2 * len(values))
    assert abs(float(found["log_z"]) - exact) < 3 * float(found["log_z_error"]) < 1.2
    chain = read_chain()
    mean = np.average(chain["p--a"], weights=chain["weight"])
    assert mean == pytest.approx(special.softmax(values) @ GRID[0], abs=0.03)


def test_values_against_the_pipelines_own(runs):
    for choice, term in (("keep", tie), ("drop", lambda a, b: 0)):
        trained = {"toy": {"run": runs["tied"], "other_terms": choice, "rename": "p/b=p/c"}}
        pipeline = project(trained, values={"a": "-3 0.2 2", "c": "-1 0.3 2"}).pipeline()
        for point in ([0.7, 0.4], [0.6, 0.5], [0.8, 0.2]):
            result = pipeline.run_results(np.array(point))
            assert result.like == pytest.approx(gaussian(*point) + term(*point), abs=0.05)
            assert result.extra[0] < 1
    assert pipeline.run_results(np.array([-1.01, 0.4])).like == -np.inf
    assert pipeline.run_results(np.array([-0.99, 0.4])).extra[0] > 1


def test_the_set_up_warns_of_what_the_run_cannot_follow(runs, monkeypatch):
    monkeypatch.setattr("cosmosis.runtime.logs.warning", (said := []).append)
    project({"toy": {"run": runs["plain"]}}, values=VALUES | {"w": -1.0}).pipeline()
    assert said == []
    project({"toy": {"run": runs["plain"]}}, values=VALUES | {"a": "-2 0 2", "w": -0.9}).pipeline()
    assert "zero where p/a leaves" in said[0] and "cannot follow p--w" in said[1]


def test_a_model_from_python_needs_no_tensorflow():
    posterior = infer(
        {"a": (-1, 2)}, lambda theta, rng: rng.normal(theta, 0.2), [0.4], simulations=300
    )
    posterior.model.save("model.npz")
    project({"toy": {"run": "model.npz", "section": "p"}})
    code = (
        "import sys; from cosmosis.runtime import LikelihoodPipeline as Pipeline; "
        "like = Pipeline('pipeline.ini').run_results([0.5, 0.0]).like; "
        "print(like, 'tensorflow' in sys.modules)"
    )
    like, has_tensorflow = subprocess.check_output([sys.executable, "-c", code]).split()[-2:]
    assert float(like) == pytest.approx(stats.norm(0.5, 0.2).logpdf(0.4), abs=0.2)
    assert has_tensorflow == b"False"


@pytest.mark.parametrize(
    ("trained", "values", "cause"),
    [
        ({"x": {"run": "tied"}}, VALUES, "other_terms = drop if this pipeline has them"),
        ({"x": {"run": "plain", "other_terms": "kep"}}, VALUES, "Did you mean `keep`"),
        ({"x": {"run": "plain"}, "y": {"run": "plain"}}, VALUES, "hold the same data"),
        ({"x": {"run": "plain"}, "y": {"run": "plain", "name": "x"}}, VALUES, "the name x"),
        ({"x": {"run": "plain"}}, {"a": "-1 0 2"}, "needs p/b"),
        ({"x": {"run": "plain"}}, {"a": "-1 0 2", "b": 3.0}, r"p/b lies outside .* \[-1, 2\]"),
        ({"x": {"run": "plain", "rename": "p/c=q/c"}}, VALUES, "`p/c` is not in the run"),
        ({"x": {"run": "plain", "rename": "p/a=q"}}, VALUES, "rename takes"),
        ({"x": {"run": "plain", "rename": "p=q"}}, VALUES, "needs q/a"),
        ({"x": {"run": "absent"}}, VALUES, "has no trained model"),
        ({"x": {}}, VALUES, "needs the option run"),
    ],
)
def test_bad_input_stops_the_set_up(runs, trained, values, cause):
    def resolved(options):
        return {
            key: runs.get(text, text) if key == "run" else text for key, text in options.items()
        }

    with pytest.raises(SbiError, match=cause):
        project({name: resolved(own) for name, own in trained.items()}, values=values).pipeline()


def test_the_tension_command_does_not_count_a_term_twice(runs, capsys):
    with pytest.raises(SbiError, match="would count twice"):
        tension(runs["tied"], runs["second"], shared="p/*")
    names = [str(runs["tied"]), str(runs["second"]), "--shared", "p/*"]
    assert main(["tension", *names, "--other-terms=drop", "--live-points=300", "-o", "joint"]) == 0
    out = capsys.readouterr().out
    one, two = gaussian(*GRID), gaussian(*GRID, SECOND)
    exact = special.logsumexp(one + two) - special.logsumexp(one) - special.logsumexp(two)
    found = float(out.split("ln R = ")[1].split()[0])
    assert found == pytest.approx(exact + np.log(len(one)), abs=0.1)
    assert "p--a =" in out and Path("joint_dead-birth.txt").exists()


def test_the_shipped_constraint_gives_plancks_sigma_8(repo, monkeypatch):
    monkeypatch.chdir(repo)
    pipeline = LikelihoodPipeline(Inifile("pipelines/planck_s8.ini"))
    result = pipeline.run_results([0.8111, 0.02237, 0.1200, 0.6736])
    assert np.allclose(result.extra, [0.3153, 0.832], atol=1e-3) and result.like > -0.02
    slopes = 0.8111 * np.array([1 / 0.832, -0.5 / 0.3153])
    variance = slopes @ result.block["data_vector", "planck_covariance"] @ slopes
    assert np.sqrt(variance) == pytest.approx(0.0060, abs=2e-4)


@pytest.mark.parametrize("name", ["trained_like", "s8_constraint"])
def test_module_descriptions_list_the_real_options(name):
    folder = shipped_folder("modules") / name
    description = yaml.safe_load((folder / "module.yaml").read_text())
    module = {"file": folder / description["interface"], "setup": "setup", "qqq": 1}
    with pytest.raises(SbiError, match="Choose from: ") as refusal:
        Project("ours", ours=module).pipeline()
    options = str(refusal.value).split("Choose from: ")[1].rstrip(".").split(", ")
    assert set(description["params"]) == set(options)
