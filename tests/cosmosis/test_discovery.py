"""What is found must add up to the pipeline's own likelihood."""

import numpy as np
import pytest
from scipy import linalg

from sbi_sampler.core.errors import SbiError
from tests.toys.toy_modules import COVARIANCE, DATA, X, chi2, model, tie
from tests.toys.toy_project import Project, assert_posterior

HALVES = {
    "ScaleCuts": {"keep": "0 2"},
    "ScaleCuts.2": {"keep": "2 6"},
    "MiniLike.2": {"like_name": "second"},
}
SECTION = {"section": "scale_cuts_output"}
ODD_KEYS = {"theory": "toy/vector", "data": "mine/measured", "covariance": "mine/errors"}
# Modules after the theory, their options, the size of each data set, and the terms with no vector.
PIPELINES = {
    "2pt_like": ("Gaussian", {}, {"toy": 6}, ()),
    "likelihood_only": ("Gaussian", {"Gaussian": {"likelihood_only": "T"}}, {"toy": 6}, ()),
    "include_norm": ("Gaussian", {"Gaussian": {"include_norm": "T"}}, {"toy": 6}, ()),
    "point mass": ("Marginalised", {}, {"toy": 6}, ()),
    "moving data": ("MovingData", {}, {"toy": 6}, ()),
    "simple_like": ("Cosebis SimpleLike", {}, {"cosebis": 6}, ()),
    "kcap": ("ScaleCuts MiniLike", {}, {"mini": 6}, ()),
    "cosmopipe": (
        "ScaleCuts MiniLike",
        {"ScaleCuts": SECTION, "MiniLike": SECTION},
        {"mini": 6},
        (),
    ),
    "one section twice": (
        "ScaleCuts MiniLike ScaleCuts.2 MiniLike.2",
        HALVES,
        {"mini": 2, "second": 4},
        (),
    ),
    "boss": ("BossLike", {"BossLike": {"keep_theory_vector": "T"}}, {"boss": 6}, ()),
    "hidden terms": ("Gaussian BossLike PriorModule", {}, {"toy": 6}, ("boss", "tie")),
    "two likelihoods": ("Gaussian Cosebis SimpleLike", {}, {"toy": 6, "cosebis": 6}, ()),
    "one left out": (
        "Gaussian Cosebis SimpleLike",
        {"pipeline": {"likelihoods": "cosebis"}},
        {"cosebis": 6},
        (),
    ),
    "named keys": ("OddKeys PriorModule", {"sbi": ODD_KEYS}, {"vector": 6}, ("tie",)),
    "named beside found": (
        "OddKeys Gaussian",
        {"sbi": ODD_KEYS, "Gaussian": {"offset": 0.1}},
        {"toy": 6, "vector": 6},
        (),
    ),
}


@pytest.mark.parametrize("case", PIPELINES)
def test_what_is_found_is_the_pipelines_likelihood(case):
    modules, sections, sizes, other_terms = PIPELINES[case]
    found = Project(f"Theory {modules}", **sections).examine()
    assert {part.name: part.size for part in found.layout.parts} == sizes
    assert found.layout.other_terms == other_terms
    assert found.log.count("up to a constant at the first 3 points") == len(sizes)
    assert all(f"likelihood {term} has no data vector" in found.log for term in other_terms)

    covariance, constants = linalg.block_diag(*found.recipe.covariances), []
    for theta in ([0.5, 0.5], [-0.9, 1.8], [1.7, -0.2]):
        outcome = found.simulate(theta)
        ours = outcome.other_terms - chi2(outcome.theory, found.recipe.observation, covariance) / 2
        constants.append(found.pipeline.likelihood(theta)[0] - ours)
        assert outcome.mismatch == pytest.approx(constants[-1], abs=1e-6)
    assert np.ptp(constants) < 1e-6


def test_a_marginalisation_in_the_inverse_covariance_reaches_the_noise():
    found = Project("Theory Marginalised").examine()
    assert np.allclose(found.recipe.covariances[0], COVARIANCE + 100 * np.outer(X**3, X**3))
    assert "from its inverse covariance" in found.log


def test_a_prior_module_and_a_hidden_likelihood_are_carried():
    def exact(a, b):
        halves = (slice(0, 3), slice(3, 6))
        boss = sum(chi2(model(a, b)[:, h], DATA[h], COVARIANCE[h, h] / 0.8) for h in halves)
        return tie(a, b) - (chi2(model(a, b)) + boss) / 2

    assert_posterior(Project("Theory Gaussian BossLike PriorModule").run(), exact)


def test_a_student_t_correction_is_reported_and_carried(capsys):
    wide = {"a": "-30 0.2 30", "b": "-30 0.3 30"}  # where the Gaussian's chi2 reaches a million
    chain = Project("Theory StudentT ScaleCuts MiniLike", wide, ScaleCuts={"scale": 9.0}).run()
    assert "toy is the Student-t -8 ln(1 + chi2 / 7) / 2" in capsys.readouterr().out

    def exact(a, b):
        return -4 * np.log1p(chi2(model(a, b)) / 7) - chi2(model(a, b)) / 18

    assert_posterior(chain, exact)
    assert np.allclose(chain["like"], exact(chain["p--a"], chain["p--b"]), atol=0.02)


def test_any_other_departure_from_the_gaussian_is_reported_and_carried(capsys):
    chain = Project("Theory Penalised").run()
    assert "it differs from likelihood toy by up to" in capsys.readouterr().out
    assert_posterior(chain, lambda a, b: tie(a, b) - chi2(model(a, b)) / 2)


def varying_log_likelihood(a, b):
    return -chi2(model(a, b)) / np.exp(2 * a) / 2 - 6 * a


def test_a_covariance_that_varies_is_noticed_and_used(capsys):
    chain = Project("Theory VaryingCovariance").run()
    log = capsys.readouterr().out
    assert "varies with the parameters" in log and "reproduces likelihood toy" in log
    assert_posterior(chain, varying_log_likelihood)


def test_a_covariance_that_varies_leaves_only_its_determinant_as_a_correction():
    found = Project("Theory VaryingCovariance").examine()
    outcomes = [found.simulate([a, 1.8]) for a in (-0.9, 1.5)]
    assert outcomes[1].mismatch - outcomes[0].mismatch == pytest.approx(-6 * 2.4)
    stored = chi2(outcomes[1].theory, DATA, found.recipe.covariances[0])
    assert stored == pytest.approx(chi2(model(1.5, 1.8)) / np.exp(3))


def test_draws_follow_a_covariance_that_varies():
    found = Project("Theory VaryingCovariance", sbi={"noise_draws": 4000}).examine()
    first, second = found.simulate([1.0, 0.0]), found.simulate([-0.5, 1.0])
    assert np.allclose(np.cov(first.draws.T), COVARIANCE * np.exp(2), atol=0.05)
    assert np.allclose(np.cov(second.draws.T), COVARIANCE * np.exp(-1), atol=0.003)
    assert first.mismatch == pytest.approx(second.mismatch)


def test_a_covariance_that_varies_counts_without_a_likelihood_module():
    found = Project("Theory Vectors", Vectors={"varies": "T"}).examine()
    ours = [
        outcome.mismatch - chi2(outcome.theory, DATA, found.recipe.covariances[0]) / 2
        for outcome in map(found.simulate, [[0.5, 0.5], [-0.9, 1.8]])
    ]
    exact = varying_log_likelihood(np.array([0.5, -0.9]), np.array([0.5, 1.8]))
    assert np.diff(ours) == pytest.approx(np.diff(exact))


@pytest.mark.parametrize(
    ("modules", "sections", "cause"),
    [
        ("OddKeys", {"sbi": {"method": "npe"}}, "method = npe needs a data vector"),
        ("", {}, "no likelihood and no data vector"),
        ("OddKeys", {"sbi": {"theory": "toy/vectr"}}, "Did you mean `toy/vector`"),
        ("OddKeys", {"sbi": {"theory": "toy/vector"}}, "all of theory, data and covariance"),
        ("OddKeys", {"sbi": ODD_KEYS | {"theory": "toy/label"}}, "toy/label does not hold real"),
        ("OddKeys", {"sbi": ODD_KEYS | {"theory": "toy/product"}}, "has 1 points, not 6"),
        ("StudentT", {"sbi": {"noise_draws": 1}}, "Likelihood toy is a Student-t"),
        ("Gaussian", {"pipeline": {"likelihoods": "toi"}}, "Did you mean `toy`"),
        ("Gaussian PriorModule", {"PriorModule": {"jitter": 100.0}}, "Likelihood tie differs"),
        ("Gaussian", {"Theory": {"jitter": 0.3}}, "from module Theory on.*data_vector/toy_theory"),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(modules, sections, cause):
    project = Project(f"Theory {modules}", **sections)
    with pytest.raises(SbiError, match=cause):
        project.examine()
    assert project.calls() <= 6
