"""Bayes factors between runs, against integrals on a grid and in closed form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from anesthetic import read_chains
from scipy import special, stats

from sbi_sampler import SbiError, compare, infer, load
from sbi_sampler.cli.main import main
from tests.toys import toy_long
from tests.toys.toy_modules import COVARIANCE, DATA, chi2, model, tie
from tests.toys.toy_project import GRID, VALUES, Project

pytestmark = pytest.mark.usefixtures("folder_with_spaces")

FIXED = {"a": "-1 0.2 2", "b": 0.3}
LINE = np.linspace(-1, 2, 2001), 0.3


def run(name, modules="Theory Gaussian", values=VALUES, priors=None, **sections):
    sections["sbi"] = {"samples": 1500, "report": "F", **sections.get("sbi", {})}
    Project(modules, values, priors, output={"filename": "out put/chain.txt"}, **sections).run()
    for suffix in ("txt", "sbi"):
        Path(f"out put/chain.{suffix}").rename(f"{name}.{suffix}")
    return f"{name}.txt"


def log_z(log_likelihood, points=GRID):
    values = log_likelihood(*points)
    return special.logsumexp(values) - np.log(values.size)


def gaussian(a, b, scale=1.0):
    scale = scale * np.ones_like(a)
    constant = np.linalg.slogdet(2 * np.pi * COVARIANCE)[1] + 6 * np.log(scale)
    return -(chi2(model(a, b)) / scale + constant) / 2


def test_the_commands_on_nested_models(capsys):
    free = run("free")
    run("fixed", values=FIXED)
    exact = log_z(gaussian) - log_z(gaussian, LINE)
    result = compare(free, "fixed.sbi", load(free), prior_odds=[1, 3, 2])
    assert result.log_bayes_factor == pytest.approx(exact, abs=0.05)
    assert result.log_z[0] == load(free).evidence.log_z and result.trusted
    assert np.allclose(
        result.probabilities, special.softmax(np.log([1, 3, 2]) - [0, exact, 0]), 0.05
    )

    assert main(["infer", free, "--limit", "p/a", "0", "1", "--samples", "1500", "-o", "cut"]) == 0
    assert main(["compare", "cut.txt", free]) == 0  # it has no store
    inside = (GRID[0] > 0) & (GRID[0] < 1)  # a third of the prior
    kept = special.softmax(gaussian(*GRID))[inside].sum()
    log_b = float(capsys.readouterr().out.split("ln B = ")[1].split()[0])
    assert log_b == pytest.approx(np.log(3 * kept), abs=0.03)

    assert main(["evidence", free, "--nested", "--live-points", "200"]) == 0
    stored, nested = capsys.readouterr().out.splitlines()[:2]
    assert stored == f"stored: {load(free).evidence}"
    assert float(nested.split()[4]) == pytest.approx(result.log_z[0], abs=0.05)
    dead = read_chains("free.sbi/nested")
    assert dead.logZ() == pytest.approx(result.log_z[0], abs=0.4) and "a" in dead


def test_likelihoods_are_brought_to_one_normalisation():
    def student(a, b):
        return stats.multivariate_t(DATA, COVARIANCE * 7 / 2, df=2).logpdf(model(a, b))

    exact = {
        run("bare", "Theory ScaleCuts MiniLike", FIXED): gaussian,
        run("wide", "Theory ScaleCuts MiniLike", FIXED, ScaleCuts={"scale": 3.0}): (
            lambda a, b: gaussian(a, b, 3.0)
        ),
        run("student", "Theory StudentT", FIXED): student,
        run(
            "varying",
            "Theory Vectors like",
            FIXED,
            Vectors={"varies": "T"},
            like={"include_norm": "T"},
        ): lambda a, b: gaussian(a, b, np.exp(2 * a)),
    }
    result = compare(*exact)
    assert np.allclose(result.log_z, [log_z(each, LINE) for each in exact.values()], atol=0.05)
    assert "normalise their likelihoods differently" in str(result)
    with pytest.raises(SbiError, match="run 2 is not a known density"):
        compare("bare.txt", load("varying.txt"))


def test_other_terms_must_be_the_same():
    tied = run("tied", "Theory Gaussian PriorModule")
    straight = run("straight", "Theory Gaussian PriorModule", Theory={"bend": 0.0})
    exact = [
        log_z(lambda a, b, bend=bend: tie(a, b) - chi2(model(a, b, bend)) / 2) for bend in (0.3, 0)
    ]
    assert compare(tied, straight).log_bayes_factor == pytest.approx(np.subtract(*exact), abs=0.05)
    with pytest.raises(SbiError, match="differ in their likelihood terms"):
        compare(tied, run("plain", values=FIXED))


def test_refusals_and_doubts():
    def line(observation):
        covariance = np.eye(len(observation))
        return infer(
            {"a": (-3, 3)}, lambda t, _: t * observation, observation, covariance=covariance
        )

    first = line(np.array([0.5, 1.0])).model

    def changed(**fields):
        return replace(first, origin=replace(first.origin, **fields))

    for runs, options, cause in (
        ([first], {}, "two runs or more"),
        ([first, changed(observation=np.array([0.5, 1.1]))], {}, "1 of 2 points differ"),
        ([first, changed(observation=np.ones(3))], {}, "2 and 3 points"),
        ([first, replace(first, evidence=None)], {}, "run 1 has no store"),
        ([first, first], {"prior_odds": [1]}, "2 numbers above 0"),
        ([first, first], {"prior_odds": [1, np.nan]}, "2 numbers above 0"),
    ):
        with pytest.raises(SbiError, match=cause):
            compare(*runs, **options)
    doubted = compare(first, changed(is_trusted=False))
    assert not doubted.trusted and "NOT TRUSTED: run 2 failed its checks" in str(doubted)


def test_compressed_runs_are_brought_to_common_summaries():
    def long(shape, noise):
        return run(
            shape,
            "long",
            dict.fromkeys("ab", "-5 0 5"),
            dict.fromkeys("ab", "gaussian 0 1"),
            long={"file": toy_long.__file__, "setup": "setup", "shape": shape, "noise": noise},
            sbi={"simulations": 900 if noise == "simulated" else "auto"},
        )

    runs = long("slope", "simulated"), long("bend", "declared")
    assert [load(each).evidence.of for each in runs] == ["summaries", "data"]
    result = compare(*runs)
    exact = toy_long.log_bayes_factor()  # the declared covariance makes the summaries lossless
    assert abs(result.log_bayes_factor - exact) < 3 * result.log_bayes_factor_error < 1.2
    assert "common summaries" in str(result)
