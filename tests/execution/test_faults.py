"""Crashes, hangs and signals."""

import signal

import numpy as np
import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.runs.drive import drive, run_and_store
from sbi_sampler.simulation.records import Outcome, SerialExecutor
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN
from tests.toys.toy import EXACT_MEAN, simulations


@pytest.mark.parametrize(
    ("fault", "rank", "cause"),
    [
        ("memory", 0, "the toy is too big"),
        ("memory", 1, "the toy is too big"),
        ("segfault", 1, "toy_module.py"),
        ("killed", 1, "signal 9"),
        ("fortran stop", 1, "compiled code ended the process"),
    ],
)
def test_a_fault_on_any_rank_ends_the_job(toy, fault, rank, cause):
    result = toy.attempt("sbi.mode=batch", ranks=2, TOY_FAULT=fault, TOY_RANK=rank, TOY_ABOVE=-1)
    assert result.status != 0
    assert cause in result.log
    assert not toy.chain.exists()
    assert all(outcome.failure is None for outcome in toy.store().outcomes.values())


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_stops_ends_the_others_without_the_launchers_help(toy, rank, monkeypatch):
    monkeypatch.setenv("TOY_MPIRUN", "mpirun -disable-auto-cleanup")
    faults = {"TOY_FAULT": "fortran stop", "TOY_RANK": rank, "TOY_ABOVE": -1}
    assert toy.attempt("sbi.mode=batch", ranks=2, **faults).status != 0


@pytest.mark.parametrize("rank", [0, 1])
def test_a_failed_set_up_on_one_rank_ends_the_job(toy, rank):
    result = toy.attempt("sbi.setup_wait=1", ranks=2, TOY_SETUP_FAILS_ON=rank)
    assert result.status != 0
    assert f"sbi: ERROR: Rank {rank}" in result.log
    assert not toy.calls()


def test_a_module_that_exits_does_not_pass_for_a_finished_run(toy):
    assert "ended with SystemExit" in toy.call(status=1, TOY_FAULT="exit").last_line


def test_a_full_disk_under_a_module_is_not_a_failed_point(toy):
    assert "No space left" in toy.call(status=1, TOY_FAULT="full disk").last_line
    assert all(outcome.failure is None for outcome in toy.store().outcomes.values())


def test_a_crashed_worker_is_replaced_and_costs_nothing(toy, unbroken):
    toy.run(smp=2, TOY_FAULT="segfault", TOY_ONCE=1)
    assert toy.has_met_its_fault()
    assert np.array_equal(toy.rows(), unbroken.rows())


def test_a_time_out_is_reported_and_then_retried(toy):
    result = toy.run("sbi.time_limit=1", TOY_FAULT="hang", TOY_ABOVE=0.86)
    lost = toy.store().unfinished()
    assert lost
    assert all(request.theta[0] > 0.86 for request in lost)
    assert "passed the time limit of 1 s" in result.log
    toy.assert_exact_posterior()
    toy.call()
    assert not toy.store().unfinished()


def test_lost_simulations_do_not_lower_the_posterior(finished):
    """Half of the posterior is lost, every time, which also must not block the training stage."""
    store = finished.store()
    for request in (r for batch in store.batches.values() for r in batch.requests):
        if request.theta[0] > EXACT_MEAN[0]:
            store.add_outcome(request.index, Outcome(failure="the worker died", lost=True))
    store.close()
    finished.chain.unlink()
    assert "the worker died" in finished.call("sbi.stage=train").log
    finished.assert_exact_posterior()


def test_a_machine_that_loses_most_simulations_stops_the_run_but_retries_do_not():
    def lose_above(limit):
        lost, fine = Outcome(failure="too slow", lost=True), Outcome(np.zeros(1))
        return SerialExecutor(lambda request: lost if request.theta[0] > limit else fine)

    def simulate(store, limit):
        points = np.linspace(0, 1, 100)[:, None]
        run_and_store(store, lose_above(limit), store.unfinished(), "retries")
        plan = Campaign(store, 0, 100).simulate(0, DESIGN, lambda: points)
        return drive(plan, store, lose_above(limit))

    with pytest.raises(SbiError, match="10 of 15 simulations were lost: too slow"):
        simulate(Store.create(None, {}, {}), 0.05)
    store = Store.create(None, {}, {})
    for _ in range(2):
        assert sum(outcome.lost for outcome in simulate(store, 0.8)) == 20


def test_failures_are_recorded_even_under_debug(toy):
    result = toy.call("pipeline.debug=T", TOY_FAULT="raise")
    rows = simulations(toy.store()).values()
    assert all((row[-1] is not None) == (row[1][0] > 0.5) for row in rows)
    assert f"#failures={sum(row[-1] is not None for row in rows)}\n" in toy.chain.read_text()
    assert "raised ValueError" in result.log


def test_a_pipeline_that_never_works_shows_the_modules_error(toy):
    result = toy.call(status=1, TOY_FAULT="raise", TOY_ABOVE=-2)
    assert "module toy raised ValueError" in result.last_line
    assert "in raise_with_details" in result.log


@pytest.mark.parametrize("pool", [{"smp": 2}, {"ranks": 2}], ids=str)
def test_sigterm_stops_cleanly(toy, unbroken, pool):
    job = toy.start(**pool, TOY_FAULT="hang")
    job.wait_until(toy.has_met_its_fault)
    job.process.send_signal(signal.SIGTERM)
    result = job.wait()
    toy.wait_for_workers_to_end()
    assert result.status != 0
    assert "Traceback" not in result.log
    if "smp" in pool:  # a launcher may kill its ranks before they can speak
        assert result.last_line.startswith("sbi: Stopped.")
    toy.call()
    assert np.array_equal(toy.rows(), unbroken.rows())


def test_a_signal_that_a_module_swallows_is_not_a_failed_point(toy):
    result = toy.call(status=128 + signal.SIGTERM, TOY_FAULT="swallow")
    assert result.last_line.startswith("sbi: Stopped.")
    assert all(outcome.failure is None for outcome in toy.store().outcomes.values())


def test_workers_do_not_outlive_a_killed_parent(toy):
    job = toy.start(smp=2, TOY_FAULT="hang")
    job.wait_until(toy.has_met_its_fault)
    job.process.kill()
    try:
        toy.wait_for_workers_to_end()
    finally:
        job.kill()
