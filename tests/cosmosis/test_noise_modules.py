"""A user's own noise comes before a declared covariance, and is redrawn for free if it can be."""

import re
from pathlib import Path

import numpy as np
import pytest
from cosmosis.main import run_cosmosis
from scipy import stats

from sbi_sampler.cli.commands.path import PLUGIN
from sbi_sampler.core.errors import SbiError
from tests.toys.toy_modules import COVARIANCE, DATA, model, tie
from tests.toys.toy_project import Project, assert_posterior, read_chain

BLACK_BOX = {"Noise": {"writes_data": "T"}}
# Modules, options, and the module that redraws start from.
PIPELINES = {
    "before a likelihood": ("Theory Noise Gaussian", {}, "Noise"),
    "after a likelihood": ("Theory Gaussian Noise", {}, "Noise"),
    "overridden method": ("OwnMethod", {}, "OwnMethod"),
    "overwritten draw": ("Theory OverwritesDraw", {}, "OverwritesDraw"),
    "no likelihood": ("Theory Noise", BLACK_BOX, "Noise"),
    "beside kcap": ("Theory ScaleCuts MiniLike Noise", {}, "Noise"),
    "named key": (
        "Theory Gaussian Noise",
        {"Noise": {"key": "mine/mock"}, "sbi": {"simulation": "mine/mock"}},
        "Noise",
    ),
    "own generator": ("Theory Gaussian Noise", {"Noise": {"source": "held"}}, "Noise"),
    "fast_slow": ("Theory Gaussian Noise", {"pipeline": {"fast_slow": "T"}}, "Noise"),
}


@pytest.mark.parametrize("case", PIPELINES)
def test_redraws_have_the_users_noise_and_run_no_costly_module(case):
    modules, sections, first = PIPELINES[case]
    project = Project(modules, **sections)
    found = project.examine()
    assert f"64 noisy draws, rerunning from {first}" in found.log
    assert project.calls() == 2 + found.store.manifest["other_evaluations"]
    assert found.layout.other_terms == ()

    outcomes = [found.simulate([0.7, -0.3], seed) for seed in (1, 2, 1)]
    assert project.calls() == 3
    assert np.array_equal(outcomes[0].draws, outcomes[2].draws)
    noise = np.ravel([outcome.draws - model(0.7, -0.3) for outcome in outcomes[:2]])
    assert len(set(noise)) == 2 * 64 * 6
    assert stats.kstest(noise, stats.expon(scale=0.3).cdf).pvalue > 1e-3
    assert outcomes[0].mismatch == outcomes[0].other_terms == 0


def test_slow_noise_is_redrawn_only_when_named():
    slow = {"Noise": {"sleep": 0.11}}
    found = Project("Theory Gaussian Noise", **slow).examine()
    assert found.layout.draws == 1 and "noise_module" in found.log
    named = {"noise_module": "Noise", "noise_draws": 2}
    assert "2 noisy draws" in Project("Theory Gaussian Noise", **slow, sbi=named).examine().log


def test_a_random_costly_module_is_never_rerun():
    sbi = {"simulation": "data_vector/toy_theory"}
    project = Project("Theory Gaussian", Theory={"jitter": 0.3}, sbi=sbi)
    found = project.examine()
    assert (found.layout.draws, found.layout.has_theory, project.calls()) == (1, False, 2)
    draws = [found.simulate([0.7, -0.3], seed).draws - model(0.7, -0.3) for seed in range(50)]
    assert stats.kstest(np.ravel(draws), stats.norm(scale=0.3).cdf).pvalue > 1e-3


def test_failed_redraws_do_not_fail_the_point():
    found = Project("Theory Gaussian Noise", Noise={"fail_chance": 0.25}, sbi={"noise_draws": 16})
    found = found.examine()
    outcomes = [found.simulate([0.0, 0.0], seed) for seed in range(80)]
    worked = [outcome for outcome in outcomes if outcome.failure is None]
    assert stats.binomtest(len(worked), 80, 0.75).pvalue > 1e-3
    assert all(len(np.unique(outcome.draws, axis=0)) == 16 for outcome in worked)


def test_simulated_and_declared_data_combine():
    found = Project(
        "Theory Gaussian Noise ScaleCuts MiniLike PriorModule", ScaleCuts={"keep": "0 2"}
    ).examine()
    outcome = found.simulate([0.7, -0.3])
    assert [part.name for part in found.layout.parts] == ["mini", "toy"]
    noise = outcome.draws - outcome.theory
    assert stats.kstest(noise[:, 0], stats.norm(scale=0.3).cdf).pvalue > 1e-3
    assert stats.kstest(noise[:, 2], stats.expon(scale=0.3).cdf).pvalue > 1e-3
    assert outcome.other_terms == pytest.approx(tie(0.7, -0.3))


def test_a_likelihood_that_may_be_of_the_simulated_data_is_settled_by_name():
    modules = "Theory Gaussian Noise Vectors PriorModule"
    doubtful = {"PriorModule": {"reads": "data_vector/toy_simulation"}}
    assert "place of likelihood toy, tie" in Project(modules, **doubtful).examine().log
    chosen = Project(modules, **doubtful, sbi={"replaces": "none"}).examine()
    assert chosen.layout.other_terms == ("tie",)

    indirect = {**BLACK_BOX, "PriorModule": {"reads": "toy/copy"}}
    with pytest.raises(SbiError, match="Likelihood tie may be of the data"):
        Project("Theory Noise CopiesData PriorModule", **indirect).examine()
    chosen = Project("Theory Noise CopiesData PriorModule", **indirect, sbi={"replaces": "tie"})
    assert chosen.examine().layout.other_terms == ()


def test_a_likelihood_with_its_own_copy_of_the_data_is_not_counted_twice():
    with pytest.raises(SbiError, match="Likelihood boss may be of the data"):
        Project("Theory Noise BossLike", **BLACK_BOX).examine()
    for choice, kept in (("boss", ()), ("none", ("boss",))):
        project = Project("Theory Noise BossLike", **BLACK_BOX, sbi={"replaces": choice})
        assert project.examine().layout.other_terms == kept


@pytest.mark.parametrize(
    ("modules", "sections", "cause"),
    [
        ("Gaussian Noise", {"Noise": {"source": "frozen"}}, "Noise gave the same toy_simulation"),
        ("Noise", {}, "Write data_vector/toy_data"),
        ("Noise", {"Noise": {"writes_data": "T", "data_jitter": 1.0}}, "observation toy differs"),
        ("Gaussian Noise", {"sbi": {"noise_module": "nois"}}, "Did you mean `noise`"),
        ("Gaussian", {"sbi": {"noise_module": "theory"}}, "module that writes the simulation"),
    ],
)
def test_a_faulty_simulator_is_refused(modules, sections, cause):
    project = Project(f"Theory {modules}", **sections)
    with pytest.raises(SbiError, match=cause):
        project.examine()
    assert project.calls() <= 2


def test_a_simulators_covariance_is_kept_for_compression():
    found = Project("Theory Noise", Noise={"writes_data": "T", "writes_covariance": "T"}).examine()
    assert np.array_equal(found.recipe.covariances[0], COVARIANCE) and found.layout.simulated


@pytest.mark.long
def test_the_posterior_is_the_simulators_and_not_the_declared_one():
    sections = {"Noise": {"source": "gumbel"}, "sbi": {"simulations": 100}}
    project = Project("Theory Noise Gaussian PriorModule", **sections)
    chain = project.run()
    assert project.calls() == 100

    def exact(a, b):
        return stats.gumbel_r.logpdf(DATA, model(a, b), 0.5).sum(axis=1) + tie(a, b)

    assert_posterior(chain, exact, 0.15, 0.1)


def test_the_documented_simulator_gives_its_exact_posterior(repo):
    page = (repo / "docs" / "non-gaussian-noise.md").read_text()
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).write_text(text)
    assert run_cosmosis("line.ini", override={("runtime", "import_samplers"): str(PLUGIN)}) == 0

    def exact(a, b):
        observed = np.array([0.1, 0.9, 0.3, 1.7, 0.7, 1.3])
        return stats.gumbel_r.logpdf(observed, model(a, b, bend=0), 0.3).sum(axis=1)

    chain = read_chain("output/line.txt")
    assert_posterior({"p--a": chain["line--a"], "p--b": chain["line--b"]}, exact, 0.15, 0.1)
