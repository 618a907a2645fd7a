"""Parameters that never reach the slow modules."""

import numpy as np
import pytest

from sbi_sampler import SbiError
from sbi_sampler.cli.main import main
from sbi_sampler.runs.manifest import stored_speeds
from sbi_sampler.simulation.records import Request
from sbi_sampler.simulation.store import Store
from tests.toys.toy_modules import chi2, model
from tests.toys.toy_project import Project, assert_posterior, read_chain

MODULES = "Tilt SlowLevel FastLine Gaussian"
NAMED = {"fast_parameters": "p/b"}

pytestmark = pytest.mark.usefixtures("folder_with_spaces")


def test_they_are_found_although_their_module_comes_first():
    project = Project(MODULES, SlowLevel={"seconds": 0.15})
    found = project.examine()
    assert stored_speeds(found.store).fast == (1,)
    assert "fast parameters, which skip SlowLevel" in found.log and "p--b" in found.log
    project.calls()

    rows = np.array([[0.5, 0.1], [0.5, 0.9], [0.5, -0.4]])
    outcome = found.recipe(found.pipeline)(Request(0, rows[0], 1, rows[1:]))
    assert project.calls() == 1
    for expected, (theta, row) in zip(rows, outcome.rows(rows[0]), strict=True):
        assert np.array_equal(theta, expected) and row.theory == pytest.approx(model(*expected))


def test_a_row_that_reaches_a_slow_module_after_all_is_run_in_full_and_ends_the_rows():
    project = Project(MODULES, sbi=NAMED)
    found, rows = project.examine(), np.array([[0.5, 0.1], [0.7, 0.9], [0.2, -0.4]])
    project.calls()
    outcome = found.recipe(found.pipeline)(Request(0, rows[0], 1, rows[1:]))
    assert project.calls() == 2 and len(outcome.fast) == 1
    assert outcome.fast[0][1].theory == pytest.approx(model(0.7, 0.9))


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"SlowLevel": {"seconds": 0.15}, "sbi": {"fast_parameters": "none"}},
        {"Tilt": {"leaks": 0.1}, "sbi": NAMED},
    ],
    ids=["a quick pipeline", "turned off", "state that the block does not show"],
)
def test_there_are_none(sections):
    assert not stored_speeds(Project(MODULES, **sections).examine().store).fast


def test_a_wrong_name_is_refused_before_any_run():
    project = Project(MODULES, sbi={"fast_parameters": "p/c"})
    with pytest.raises(SbiError, match="p--c"):
        project.examine()
    assert not project.calls()


def test_a_run_counts_slow_runs_and_keeps_every_row():
    project = Project(MODULES, sbi=NAMED | {"simulations": 70}, FastLine={"fail_above": 1.6})
    chain = project.run()
    assert project.calls() == 70
    assert_posterior(chain, lambda a, b: -chi2(model(a, b)) / 2)

    store = Store.open("out put/chain.sbi/store")
    data, attempts = store.simulations(), store.attempts()
    assert store.spent == 70 and len(attempts.theta) > 120
    assert data.theory == pytest.approx(model(*data.theta.T))
    assert np.array_equal(attempts.worked, attempts.theta[:, 1] <= 1.6)

    assert np.array_equal(project.run()["p--b"], chain["p--b"])
    assert project.calls() == 3 + store.failures().total()  # only what every resumed run repeats
    assert main(["infer", "out put/chain.txt", "--drop", "0", "-o", "cut.txt"]) == 0
    assert read_chain("cut.txt")["p--b"].std() > chain["p--b"].std()
