"""Simulations that run while a round is being learned."""

import numpy as np

from sbi_sampler import infer
from sbi_sampler.runs import drive
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import AHEAD
from tests.toys.toy_project import Project

X = np.linspace(0, 1, 8)
PRIOR = {"a": (0.2, 3), "b": (0.5, 5)}


def decay(theta, _):
    return theta[0] * np.exp(-theta[1] * X)


def run(**options):
    observation = decay([1.5, 2.0], None)
    return infer(PRIOR, decay, observation, covariance=0.01 * np.eye(8), samples=500, **options)


def test_points_are_under_way_at_each_fit_and_all_are_stored_and_counted(tmp_path, monkeypatch):
    waiting, rounds = [], drive.rounds

    def watched(problem, settings, store, _):
        return rounds(problem, settings, store, lambda _: waiting.append(len(store.unfinished())))

    monkeypatch.setattr(drive, "rounds", watched)
    posterior = run(overlap=3, folder=tmp_path / "run", report=False)
    store = Store.open(tmp_path / "run/store")
    assert posterior.trusted and set(waiting) == {3}
    assert not store.unfinished() and len(store.outcomes) == posterior.simulations
    assert sum(purpose == AHEAD for _, purpose in store.batches) == len(posterior.rounds)
    assert np.array_equal(run(overlap=3, folder=tmp_path / "run").samples, posterior.samples)


def test_a_budget_is_kept():
    assert run(overlap=8, simulations=50).simulations == 50


def test_the_result_does_not_depend_on_the_workers(folder_with_spaces):
    project, chains = Project("Theory Gaussian", sbi={"overlap": 4, "samples": 200}), []
    for name, ranks, flags in (("a", None, []), ("b", 3, ["--mpi"]), ("c", None, ["--smp", "2"])):
        options = [*flags, "-p", f"output.filename={name}.txt"]
        result = project.command("cosmosis", "pipeline.ini", *options, ranks=ranks)
        assert result.returncode == 0, result.stderr
        chains.append(np.loadtxt(f"{name}.txt"))
    assert np.array_equal(chains[0], chains[1]) and np.array_equal(chains[0], chains[2])
