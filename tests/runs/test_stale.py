"""What no fingerprint can see: changed results, passing faults, and chains of other stores."""

from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from sbi_sampler import SbiError, load
from sbi_sampler.cli.main import main
from sbi_sampler.core.errors import blames_the_set_up
from sbi_sampler.core.names import store_id_in
from sbi_sampler.runs.drive import retry_failures
from sbi_sampler.runs.folder import named_store
from sbi_sampler.runs.recheck import changed_priors
from sbi_sampler.simulation.records import Outcome, SerialExecutor
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN
from tests.toys.toy import RECHECKS, simulations
from tests.toys.toy_project import Project

SIMULATE = "sbi.stage=simulate"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"TOY_DATA_SHIFT": 0.01}, "the observation toy"),
        ({"TOY_ERRORS": 1.01}, "the covariance of toy"),
        ({"TOY_GAIN": 1.02}, "the theory"),
        ({"TOY_TOTAL": 0.05}, "extra output toy--total"),
    ],
)
def test_a_change_in_no_file_is_named_and_can_be_undone(finished, unbroken, change, named):
    assert f"as this changed: {named}" in finished.call(SIMULATE, **change).log
    assert "going back" in finished.call(SIMULATE).log
    assert simulations(finished.store()) == simulations(unbroken.store())


def test_jitter_is_no_change_and_the_check_is_not_stored(finished, unbroken):
    jitter = {"TOY_GAIN": 1 + 1e-5, "TOY_DATA_SHIFT": 1e-9, "TOY_ERRORS": 1 + 1e-7}
    assert "resuming" in finished.call(SIMULATE, **jitter).log
    assert len(finished.calls()) == RECHECKS
    assert simulations(finished.store()) == simulations(unbroken.store())


def test_a_simulator_is_held_to_its_seed(toy):
    noisy = SIMULATE, "toy.noisy=T", "sbi.simulations=120"
    toy.call(*noisy)
    assert "resuming" in toy.call(*noisy).log
    assert "changed: the simulated data" in toy.call(*noisy, TOY_ERRORS=1.2).log
    assert "changed: the observation" in toy.call(*noisy, TOY_ERRORS=1.2, TOY_DATA_SHIFT=0.01).log


HOLDS_ITS_DATA = """
import numpy as np
from cosmosis.gaussian_likelihood import GaussianLikelihood
class Like(GaussianLikelihood):
    x_section = x_name = y_section = y_name = like_name = "held"
    def build_data(self): return None, np.loadtxt("observed.txt")
    def build_covariance(self): return np.eye(2)
    def extract_theory_points(self, block): return np.array([block["p", "a"], block["p", "b"]])
setup, execute, cleanup = Like.build_module()
"""


def test_training_sees_the_data_that_a_module_has_loaded(folder_with_spaces, capsys):
    Path("holds_its_data.py").write_text(HOLDS_ITS_DATA)
    project = Project("held", held={"file": "holds_its_data.py", "setup": "setup"})
    np.savetxt("observed.txt", [0.2, 0.3])
    with pytest.raises(FileNotFoundError):  # there is no chain yet
        project.run(override={("sbi", "stage"): "simulate"})
    np.savetxt("observed.txt", [0.2, 0.6])
    with pytest.raises(SystemExit):
        project.run(override={("sbi", "stage"): "train"})
    assert "changed: the observation held" in capsys.readouterr().err


def test_priors_are_compared_by_their_definition():
    def flat(low, width):
        return {"a": {"family": "uniform", "arguments": [low, width]}}

    table = {"a": {"family": "table", "edges": [0.6, 0.63], "heights": [1.0]}}
    assert changed_priors(flat(0.6, 0.03), flat(0.6, 0.0301)) == ["the prior of a"]
    assert changed_priors(flat(0.6, 0.03), table) == []


def test_a_kept_chain_has_its_own_store_model_and_report(finished, unbroken):
    finished.call(SIMULATE, TOY_DATA_SHIFT=0.2)
    old_id = unbroken.store().manifest["id"]
    assert named_store(finished.chain).manifest["id"] == old_id
    finished.call(TOY_DATA_SHIFT=0.2)
    kept = finished.chain.with_name("chain.kept-1.txt")
    assert named_store(kept).manifest["id"] == load(kept).origin.store_id == old_id
    assert load(finished.chain).origin.store_id == store_id_in(finished.chain) != old_id
    getdist = np.loadtxt(kept.with_suffix(".sbi") / "getdist.txt")
    np.testing.assert_allclose(getdist[:, 2:4], unbroken.rows()[:, :2], atol=1e-9)
    with chdir(finished.folder):
        assert main(["report", "output/chain.kept-1.txt"]) == 0
    finished.chain.write_bytes(kept.read_bytes())
    with pytest.raises(SbiError, match="did not make"):
        load(finished.chain)


def test_a_missing_file_loses_points_until_it_is_back(toy):
    toy.call(SIMULATE, TOY_FAULT="missing file")
    lost = [outcome for outcome in toy.store().outcomes.values() if outcome.failure]
    assert lost
    assert all(outcome.lost and "scratch" not in outcome.failure for outcome in lost)
    toy.call(SIMULATE)
    assert not toy.store().failures()


def test_failures_are_retried_on_resuming(toy):
    toy.call(SIMULATE, TOY_FAULT="raise")
    assert "that had failed now work" in toy.call(SIMULATE).log
    assert not toy.store().failures()


def test_a_wrapped_fault_of_the_machine_is_not_the_models():
    wrapped = RuntimeError("no spectra")
    assert not blames_the_set_up(wrapped)
    wrapped.__cause__ = PermissionError()
    assert blames_the_set_up(wrapped)


def test_of_many_failures_only_a_mended_kind_is_retried_whole():
    store, tried = Store.create(None, {}, {}), []
    causes = [f"too steep: {n}" for n in range(500)] + ["no licence"] * 500
    store.add_finished(0, DESIGN, np.zeros((1000, 1)), [Outcome(failure=text) for text in causes])

    def simulate(request):
        tried.append(request.index)
        return Outcome(failure="too steep") if request.index < 500 else Outcome(np.zeros(1))

    retry_failures(store, SerialExecutor(simulate))
    assert (len(tried), store.failures().total()) == (550, 500)


def test_a_mock_observation_follows_a_change_and_its_undoing(toy, repo):
    (toy.folder / "truth.ini").write_text("[toy]\na = 0.5\nb = 0.5\n")
    module = repo / "modules/gaussian_mock/sbi_gaussian_mock.py"
    mock = (
        "pipeline.modules=toy mock",
        f"mock.file={module}",
        "mock.name=toy",
        "mock.truth=truth.ini",
    )
    for gain in (1, 2, 1):
        log = toy.call(SIMULATE, *mock, TOY_GAIN=gain).log
        assert toy.store().arrays["observation"][0] == 0.5 * gain
    assert "going back" in log


def test_a_store_without_a_strain_column_resumes(finished, unbroken):
    assert "resuming" in finished.call("pipeline.extra_output=toy/total support/a_strain").log
    np.testing.assert_array_equal(finished.rows(), unbroken.rows())
