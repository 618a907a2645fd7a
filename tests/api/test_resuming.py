"""What a function can do to a run: change, move, print, or ignore its seed."""

import logging
import os
from pathlib import Path

import numpy as np
import pytest

from sbi_sampler import Prior, SbiError, infer
from sbi_sampler.api.function import FunctionSimulator, Vectors
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.runs.drive import drive
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.runs.prior_changes import with_narrower_prior
from sbi_sampler.runs.recheck import changed_results
from sbi_sampler.simulation.records import SerialExecutor
from sbi_sampler.simulation.table import DESIGN
from tests.toys.toy_module import print_everywhere

X = np.linspace(-1, 1, 6)
PRIOR = {"A": (-2, 2), "b": (-2, 2)}
OPTIONS = {"covariance": 0.04 * np.eye(6), "simulations": 50, "samples": 500, "report": False}


def test_a_changed_function_that_moves_away_starts_another_store(folder_with_spaces):
    (here := Path.cwd()).joinpath("legacy").mkdir()
    for gain in (1, 2):

        def line(theta, rng, gain=gain):
            os.chdir(here / "legacy")
            return gain * theta[0] + theta[1] * X

        found = infer(PRIOR, line, 0.8 + X, folder="run", **OPTIONS)
        assert found.samples[:, 0].mean() == pytest.approx(0.8 / gain, abs=0.02)
    assert Path("run/store.kept-1").is_dir()


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("kind", ["normal", "poisson"])
def test_a_seedless_simulator_keeps_its_store_unless_the_change_is_gross(kind, size):
    unseeded, vectors = np.random.default_rng(0), Vectors(size, None, 1)

    def executor(offset):
        draw = getattr(unseeded, kind)
        function = lambda theta, rng: offset + draw(2 + theta[0], size=size)  # noqa: E731
        return SerialExecutor(FunctionSimulator(vectors, function))

    for _ in range(10):
        store = vectors.empty_store(Prior(PRIOR), np.zeros(size), Settings())
        points = unseeded.uniform(-1, 1, (20, 2))
        drive(Campaign(store, 0, 20).simulate(0, DESIGN, points.copy), store, executor(0))
        assert changed_results(store, executor(0)) == []
        assert changed_results(store, executor(30)) == ["the simulated data"]


def test_a_blind_run_shows_its_own_messages_and_a_crash_without_values(capfd, caplog):
    calls = []

    def loud(theta, rng):
        print_everywhere(f"LEAK {theta[0]}")
        calls.append(theta)
        if len(calls) > 3:
            logging.getLogger("sbi_sampler.runs").warning("ours")
            raise ValueError(f"no root at {theta[0]}")
        return theta[0] + theta[1] * X

    with pytest.raises(SbiError, match=r"ValueError: no root at <number>$"):
        infer(PRIOR, loud, X, blind=True, **OPTIONS)
    print("open again")
    shown = "".join(capfd.readouterr())
    assert "LEAK" not in shown
    assert "in loud" in shown and "open again" in shown and "ours" in shown + caplog.text


@pytest.mark.parametrize("name", ["A", "a", "parameters--a"])
def test_a_limit_takes_a_name_in_any_case(name):
    store = Vectors(6, None, 1).empty_store(Prior(PRIOR), X, Settings())
    narrower = with_narrower_prior(stored_problem(store), [(name, "0", "1")], [])
    assert narrower.prior.lower.tolist() == [0, -2]
