"""Configurations that were written for another sampler, and bad input through the ini."""

import re
from pathlib import Path

import numpy as np
import pytest
from cosmosis.main import run_cosmosis
from scipy import stats

from sbi_sampler.cli.main import main
from tests.toys.toy_modules import COVARIANCE, DATA, chi2, model, tie
from tests.toys.toy_project import Project, assert_posterior, read_chain, write_ini


def gaussian(a, b):
    return -chi2(model(a, b)) / 2


def test_debug_fast_slow_includes_and_overrides_together():
    project = Project(
        "Theory Gaussian",
        {"a": "-1 0.2 2", "b": 0.3},
        pipeline={"debug": "T", "fast_slow": "T"},
        runtime={"sampler": "emcee"},
        Gaussian={"likelihood_only": "T"},
    )
    write_ini("more.ini", {"sbi": {"simulations": 90}, "Theory": {"fail_above": 1.6}})
    ini = Path("pipeline.ini")
    ini.write_text(f"%include more.ini\n{ini.read_text()}")
    chain = project.run(
        override={("runtime", "sampler"): "sbi"}, variables={("p", "b"): "-1 0.3 2"}
    )
    assert project.calls() == 90
    assert_posterior(chain, gaussian)


def test_between_maxlike_and_emcee():
    project = Project(
        "Theory Gaussian",
        runtime={"sampler": "maxlike sbi emcee"},
        emcee={"walkers": 8, "samples": 2, "nsteps": 2},
        Gaussian={"likelihood_only": "T"},
    )
    after = project.run()
    assert_posterior(read_chain("out put/chain.sbi.txt"), gaussian)
    exact = gaussian(after["p--a"], after["p--b"])
    assert np.allclose(after["post"] - after["prior"], exact)
    assert np.median(exact) > gaussian(0.65, 0.5) - 5  # emcee starts within the posterior


def test_extra_outputs(capsys):
    extras = (
        "toy/product data_vector/toy_theory#6 likelihoods/toy_like data_vector/toy_chi2 "
        "likelihoods/cosebis_like likelihoods/tie_like toy/rough toy/label toy/absent"
    )
    modules = "Theory StudentT Cosebis SimpleLike PriorModule"
    chain = Project(modules, pipeline={"extra_output": extras}).run()
    a, b = chain["p--a"], chain["p--b"]
    exact = {
        "toy--product": a * b,
        "data_vector--toy_chi2": chi2(model(a, b)),
        "likelihoods--toy_like": -4 * np.log1p(chi2(model(a, b)) / 7),
        "likelihoods--cosebis_like": gaussian(a, b),
        "likelihoods--tie_like": tie(a, b),
        **{f"data_vector--toy_theory_{i}": model(a, b)[:, i] for i in range(6)},
    }
    for name, values in exact.items():
        assert np.sqrt(np.mean((chain[name] - values) ** 2)) < 0.05 * values.std(), name
    log = capsys.readouterr().out
    for name in ("toy--rough", "toy--label", "toy--absent"):
        assert np.isnan(chain[name]).all() and f"{name} is NaN" in log


def test_one_parameter():
    chain = Project("Theory Gaussian", {"a": "-1 0.2 2"}).run()
    slope = model(1.0, 0.5) - model(0.0, 0.5)
    precision = slope @ np.linalg.solve(COVARIANCE, slope)
    mean = slope @ np.linalg.solve(COVARIANCE, DATA - model(0.0, 0.5)) / precision
    assert stats.kstest(chain["p--a"], stats.norm(mean, precision**-0.5).cdf).statistic < 0.04


def test_an_ignored_parameter_and_a_constant_point():
    values = {"a": "-1 0.2 2", "ignored": "3 4 5", "b": "-1 0.3 2"}
    chain = Project("Theory Gaussian", values, Theory={"constant_point": "T"}).run()
    assert_posterior(chain, lambda a, b: -chi2(np.where(np.arange(6), model(a, b), 0.2)) / 2)
    assert stats.kstest(chain["p--ignored"], stats.uniform(3, 2).cdf).statistic < 0.04


def test_tiny_units_leave_the_posterior_unchanged():
    values = {"a": "-2e-9 0.4e-9 4e-9", "b": "-1 0.3 2"}
    units = {"Theory": {"a_unit": 2e-9, "unit": 1e-12}, "Gaussian": {"unit": 1e-12}}
    chain = Project("Theory Gaussian", values, **units).run()
    assert_posterior(chain | {"p--a": chain["p--a"] / 2e-9}, gaussian)


def test_the_truth_in_a_corner_of_the_prior():
    write_ini("truth.ini", {"p": {"a": 2.0, "b": -1.0}})
    chain = Project("Theory Gaussian mock", mock={"truth": "truth.ini"}).run()

    def exact(a, b):
        on_edges = np.isin(a, (-1, 2)) * 1 + np.isin(b, (-1, 2))  # those cells are half inside
        return -chi2(model(a, b), model(2.0, -1.0)) / 2 - on_edges * np.log(2)

    assert_posterior(chain, exact)


@pytest.mark.parametrize(
    ("modules", "sections", "cause", "runs"),
    [
        ("Gaussian", {"Gaussian": {"nan_at": 4}}, "observation toy is nan at index 4", 1),
        ("Gaussian", {"Gaussian": {"size": 5}}, "is 5 x 5, but there are 6 points", 1),
        (
            "Gaussian",
            {"Gaussian": {"scale": -1.0, "likelihood_only": "T"}},
            "not positive definite",
            0,
        ),
        ("ScaleCuts MiniLike", {"ScaleCuts": {"scale": -1.0}}, "not positive definite", 1),
        ("Gaussian", {"priors": {"a": "uniform 0.5 1"}}, "p--a = 0.2 is outside its prior", 0),
        ("Gaussian", {"values": {"a": "-inf 0 inf"}}, "p--a needs finite limits", 0),
        ("Gaussian", {"values": {"a": 0.5}}, "no varied parameter", 0),
        ("Gaussian", {"sbi": {"simulations": 12}}, "too few for 2 parameters", 0),
        ("Gaussian", {"sbi": {"simulatons": 99}}, "Did you mean `simulations`", 0),
        ("Gaussian Noise", {"Noise": {"source": "frozen"}}, "same toy_simulation", 2),
        ("Gaussian", {"Theory": {"fail_above": -5.0}}, "Theory raised ValueError: unphysical", 20),
    ],
)
def test_bad_input_gets_one_line_before_costly_work(modules, sections, cause, runs, capsys):
    project = Project(f"Theory {modules}", **sections)
    with pytest.raises(SystemExit) as ending:
        run_cosmosis("pipeline.ini")
    assert ending.value.code == 1
    assert re.fullmatch(f"sbi: ERROR: .*{cause}.*", capsys.readouterr().err.splitlines()[-1])
    assert project.calls() == runs


def test_a_pipeline_that_fails_at_its_start_values_still_runs():
    values = {"a": "-1 1.9 2", "b": "-1 0.3 2"}
    assert_posterior(Project("Theory Gaussian", values, Theory={"fail_above": 1.6}).run(), gaussian)


def test_check_reports_from_a_few_evaluations(capsys):
    project = Project("Theory StudentT PriorModule", pipeline={"extra_output": "toy/absent"})
    assert main(["check", "pipeline.ini", "-p", "sbi.simulations=100000", "-v", "p.c=0 1 2"]) == 0
    report = capsys.readouterr().out
    for fact in (
        "varied parameters: 3",
        "data vector toy: 6 points",
        "likelihood toy is the Student-t",
        "likelihood tie has no data vector",
        "will be NaN: toy--absent",
        "100,000 simulations, about",
    ):
        assert fact in report
    assert project.calls() == 6 and not Path("out put").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.ini"], "nowhere.ini does not exist"),
        (["pipeline.ini", "-p", "Gaussian.scale=-1.0"], "module Gaussian: .*not positive definite"),
        (["pipeline.ini", "-p", "sbi.sead=1"], "Did you mean `seed`"),
    ],
)
def test_check_gives_one_line_for_bad_input(arguments, cause, capsys):
    Project("Theory Gaussian")
    assert main(["check", *arguments]) == 1
    assert re.fullmatch(f".*{cause}.*\n", capsys.readouterr().err)


@pytest.mark.parametrize("content", [None, "not a FITS file"])
def test_a_missing_or_wrong_fits_file_gets_one_line(repo, content, capsys, monkeypatch):
    path = Path("data.fits").resolve()
    if content:
        path.write_text(content)
    monkeypatch.chdir(repo)
    assert main(["check", "pipelines/demo.ini", "-p", f"twopoint_vector.data_file={path}"]) == 1
    assert re.fullmatch(r".*data\.fits.*\n", capsys.readouterr().err)
