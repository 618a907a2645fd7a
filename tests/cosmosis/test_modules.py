"""The mock, likelihood and compression modules, under other samplers and under ours."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from cosmosis.main import run_cosmosis
from scipy import stats

from sbi_sampler.cli.main import main
from sbi_sampler.core.errors import SbiError
from sbi_sampler.simulation.store import Store
from tests.toys.toy_modules import COVARIANCE, DATA, X, chi2, model
from tests.toys.toy_project import Project, assert_posterior, read_chain, write_ini

TRUTH = (0.8, 0.6)
START = np.array([0.2, 0.3])
COMPRESSION = Path("out put/chain.score.npz")
ONLY_SUMMARIES = {"like": {"name": "toy_compressed"}}
needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") or shutil.which("mpirun", path=Path(sys.executable).parent)),
    reason="needs mpirun",
)


def mock_project(modules="Theory Vectors mock like score", mock=None, **sections):
    write_ini("truth.ini", {"p": dict(zip("ab", TRUTH, strict=True))})
    return Project(modules, mock={"truth": "truth.ini", **(mock or {})}, **sections)


def vector(block, name):
    return block["data_vector", f"toy_{name}"]


def jacobian(a, b):
    return np.array([1 + 0.3 * b * X**2, X + 0.3 * a * X**2])


def test_the_test_sampler_prepares_everything_once():
    project = mock_project(runtime={"sampler": "test"}, test={"save_dir": "saved"})
    for expected in (1 + 1 + 5, 1):  # the run itself, the mock, and the derivatives
        assert run_cosmosis("pipeline.ini") == 0
        assert project.calls() == expected
    assert np.allclose(np.loadtxt("saved/data_vector/toy_data.txt"), model(*TRUTH))
    saved = Path("saved/likelihoods/values.txt").read_text().split("=")[1]
    assert float(saved) == pytest.approx(-chi2(model(*START), model(*TRUTH)) / 2)


@pytest.mark.parametrize(
    ("change", "runs"),
    [
        ({"Theory": {"bend": 0.1}}, 6),
        ({"mock": {"observation_noise": "T"}}, 6),
        ({"score": {"form": "moped"}}, 5),
        ({"priors": {"a": "gaussian 0 0.5"}}, 5),
        ({"values": {"a": "-1 0.4 2", "b": "-1 0.3 2"}}, 5),
        ({"sbi": {"seed": 3}}, 0),
    ],
)
def test_stale_files_are_written_again(change, runs):
    mock_project().pipeline().likelihood(START)
    project = mock_project(**change)
    project.calls()
    project.pipeline().likelihood(START)
    assert project.calls() == 1 + runs


def test_a_file_of_the_users_is_never_overwritten():
    np.savez("mine.npz", precious=DATA)
    with pytest.raises(SbiError, match="not written by cosmosis-sbi"):
        mock_project(mock={"observation_file": "mine.npz"}).pipeline().likelihood(START)
    assert np.array_equal(np.load("mine.npz")["precious"], DATA)


def test_draws_from_any_vector_and_a_covariance_file():
    np.savetxt("my covariance.txt", COVARIANCE)
    options = {"theory": "toy/vector", "covariance": "my covariance.txt"}
    pipeline = Project("Theory mock", mock=options).pipeline()
    draws = [vector(pipeline.run_parameters(START), "simulation") for _ in range(400)]
    assert stats.kstest(chi2(np.array(draws), model(*START)), stats.chi2(6).cdf).pvalue > 1e-3


def test_the_noisy_observation_follows_its_seed():
    def observation(seed):
        mock = {"observation_noise": "T", "observation_seed": seed}
        pipeline = mock_project("Theory Vectors mock", mock).pipeline()
        return vector(pipeline.run_parameters(START), "data")

    observations = np.array([observation(seed) for seed in (*range(20), 0)])
    assert np.array_equal(observations[0], observations[-1])
    assert 1e-3 < stats.chi2(120).cdf(chi2(observations[:20], model(*TRUTH)).sum()) < 1 - 1e-3


def test_the_truth_can_differ_from_a_fixed_whole_number():
    mock_project("Theory Vectors mock", values={"a": "-1 0.2 2", "b": 1})
    assert main(["prepare", "pipeline.ini"]) == 0
    assert np.allclose(np.load("out put/chain.mock.npz")["data"], model(*TRUTH))


def test_the_mock_replaces_an_earlier_likelihoods_data():
    project = mock_project("Theory VaryingCovariance mock")
    exact = stats.multivariate_normal(model(1.0, 0.5), COVARIANCE * np.exp(2)).logpdf(model(*TRUTH))
    assert project.pipeline().likelihood([1.0, 0.5])[0] == pytest.approx(
        exact + 3 * np.log(2 * np.pi)
    )
    assert np.allclose(project.examine().recipe.observation, model(*TRUTH))


def test_the_likelihood_of_a_varying_covariance_needs_its_norm():
    with pytest.raises(SbiError, match="include_norm = T"):
        Project("Theory Vectors like", Vectors={"varies": "T"}).examine()
    project = Project("Theory Vectors like", Vectors={"varies": "T"}, like={"include_norm": "T"})
    exact = stats.multivariate_normal(model(1.0, 0.5), COVARIANCE * np.exp(2)).logpdf(DATA)
    assert project.pipeline().likelihood([1.0, 0.5])[0] == pytest.approx(
        exact + 3 * np.log(2 * np.pi)
    )


@pytest.mark.parametrize("start", [START, np.array([-1.0, 2.0])], ids=["inside", "at the edges"])
def test_the_summaries_are_the_papers_equations(start):
    values = {"a": f"-1 {start[0]} 2", "b": f"-1 {start[1]} 2"}
    slopes, weights = jacobian(*start), np.linalg.inv(COVARIANCE)
    score = slopes @ weights @ (DATA - model(*start))
    fisher = slopes @ weights @ slopes.T + np.eye(2) * 12 / 3**2

    def summaries(**options):
        pipeline = Project("Theory Vectors score", values, score=options).pipeline()
        block = pipeline.run_parameters(start)
        return vector(block, "compressed_data"), vector(block, "compressed_covariance")

    assert summaries(form="score")[0] == pytest.approx(score)
    assert np.load(COMPRESSION)["fisher"] == pytest.approx(fisher, rel=1e-3)
    assert summaries()[0] == pytest.approx(start + np.linalg.solve(fisher, score), rel=1e-3)
    assert np.allclose(summaries(form="moped")[1], np.eye(2))
    only_b = {"form": "score", "parameters": "p/b"}
    assert summaries(**only_b, nuisance="truncate")[0] == pytest.approx(score[1:])
    hardened = score[1] - fisher[1, 0] / fisher[0, 0] * score[0]
    assert summaries(**only_b)[0] == pytest.approx([hardened], rel=1e-3)


@pytest.mark.parametrize("form", ["mle", "score", "moped"])
def test_summaries_of_a_linear_model_keep_its_likelihood_beside_an_ignored_parameter(form):
    values = {"a": "-1 0.2 2", "b": "-1 0.3 2", "ignored": "0 0.5 1"}
    sections = {"Theory": {"bend": 0.0}, "score": {"form": form}, **ONLY_SUMMARIES}
    pipeline = Project("Theory Vectors score like", values, **sections).pipeline()
    points = np.array([[0.5, 0.5, 0.1], [-0.9, 1.8, 0.9]])
    ours = [pipeline.likelihood(theta)[0] for theta in points]
    assert np.diff(ours) == pytest.approx(np.diff(-chi2(model(*points.T[:2], bend=0)) / 2))


@pytest.mark.parametrize(
    ("flags", "ranks"), [(["--smp", "2"], None), pytest.param(["--mpi"], 2, marks=needs_mpi)]
)
def test_parallel_emcee_prepares_once_and_has_the_right_likelihood(flags, ranks):
    project = mock_project(
        "Theory Vectors mock score like",
        Theory={"bend": 0.0},
        runtime={"sampler": "emcee"},
        emcee={"walkers": 8, "samples": 4, "nsteps": 4},
        **ONLY_SUMMARIES,
    )
    result = project.command("cosmosis", "pipeline.ini", *flags, ranks=ranks)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("module mock is writing") == 1
    assert result.stdout.count("module score is writing") == 1
    chain = read_chain()
    exact = -chi2(model(chain["p--a"], chain["p--b"], bend=0), model(*TRUTH, bend=0)) / 2
    assert len(exact) == 32 and np.allclose(chain["post"] - chain["prior"], exact, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "ranks"), [(["--smp", "2"], None), pytest.param(["--mpi"], 2, marks=needs_mpi)]
)
def test_prepare_in_parallel_with_overrides(flags, ranks):
    project = mock_project()
    overrides = ["-p", "score.form=moped", "-v", "p.a=-1 0.7 2"]
    result = project.command(
        "cosmosis-sbi", "prepare", "pipeline.ini", *flags, *overrides, ranks=ranks
    )
    assert result.returncode == 0, result.stderr
    assert project.calls() == 1 + 5
    assert np.allclose(np.load(COMPRESSION)["jacobian"], jacobian(0.7, 0.3))
    assert main(["prepare", "pipeline.ini", *overrides]) == 0
    assert project.calls() == 0


def test_our_sampler_stores_the_raw_vector_and_counts_every_run():
    project = mock_project(
        "Theory Vectors mock score like",
        pipeline={"fast_slow": "T", "likelihoods": "toy_compressed"},
        sbi={"simulations": 60},
        **ONLY_SUMMARIES,
    )
    chain = project.run()
    assert project.calls() == 60 and not COMPRESSION.exists()
    store = Store.open("out put/chain.sbi/store")
    assert np.allclose(store.outcomes[0].theory, model(*START))
    assert store.manifest["truth"] == {"p--a": TRUTH[0], "p--b": TRUTH[1]}
    assert_posterior(chain, lambda a, b: -chi2(model(a, b), model(*TRUTH)) / 2)


@pytest.mark.parametrize("options", [{}, {"parameters": "p/b"}], ids=["all", "hardened"])
def test_fixed_compression_gives_the_posterior_of_its_summaries(options):
    sections = {"Theory": {"bend": 3.0}, "score": options}
    project = Project(
        "Theory Vectors score", **sections, sbi={"compression": "fixed", "simulations": 70}
    )
    chain = project.run()
    assert project.calls() == 70
    assert main(["prepare", "pipeline.ini"]) == 0
    weights = np.load(COMPRESSION)["weights"]

    def exact(a, b):
        summaries = model(a, b, bend=3.0) @ weights.T
        return -chi2(summaries, weights @ DATA, weights @ COVARIANCE @ weights.T) / 2

    assert_posterior(chain, exact)


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"mock": {"trueth": "x"}}, "no option trueth.*truth"),
        ({"like": {"include_nrm": "T"}}, "no option include_nrm.*include_norm"),
        ({"score": {"form": "mopd"}}, "Did you mean `moped`"),
        ({"score": {"parameters": "p/aa"}}, "Did you mean `p--a`"),
        ({"score": {"step": 5.0}}, "between 0 and 1"),
        ({"mock": {"truth": "nowhere.ini"}}, "nowhere.ini does not exist"),
        ({"values": {"a": "-1 0.2 2"}}, "`p--b` is not in the values file"),
    ],
)
def test_bad_options_are_refused_at_set_up(sections, cause):
    with pytest.raises(SbiError, match=cause):
        mock_project(**sections).pipeline()


def test_the_cosmosis_command_gives_one_line_for_a_bad_option():
    result = mock_project(score={"from": "mle"}).command("cosmosis", "pipeline.ini")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and "no option from" in result.stderr
