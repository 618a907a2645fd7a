"""One seed gives one run, however the work is shared."""

import os
import sys
from collections import Counter

import numpy as np
import pytest

from sbi_sampler.execution.threads import Seat, threads_for
from tests.toys.toy import ALL_PASSED, Toy, simulations
from tests.toys.toy_module import RESPONSE, SIGMA

NOISY = ("toy.noisy=T", "sbi.noise_draws=1", "sbi.simulations=100", "sbi.stage=simulate")


def test_the_serial_run_is_right_and_ends_with_its_verdict(unbroken):
    unbroken.assert_exact_posterior()
    assert len(unbroken.calls()) == len(unbroken.store().outcomes) == 40
    log = next(unbroken.folder.glob("job-*.log")).read_text()
    assert "the toy has cleaned up" in log
    assert log.splitlines()[-1] == f"sbi: Converged after 40 simulations. {ALL_PASSED}"


@pytest.mark.parametrize("pool", [{"smp": 2}, {"ranks": 2}], ids=str)
def test_a_pool_gives_the_serial_chain_within_its_cores(toy, unbroken, pool):
    result = toy.run(**pool, TOY_SLEEP=0.03, TOY_COUNTS_THREADS=1, OMP_NUM_THREADS=None)
    assert simulations(toy.store()) == simulations(unbroken.store())
    assert np.array_equal(toy.rows(), unbroken.rows())
    assert [path.name for path in toy.chain.parent.glob("*.txt")] == ["chain.txt"]
    assert max(call.threads for call in toy.calls()) <= max(1, os.cpu_count() // 2)
    assert result.last_line == f"sbi: Converged after 40 simulations. {ALL_PASSED}"
    if "ranks" in pool:
        assert {call.rank for call in toy.calls()[10:]} == {0, 1}


def test_noise_from_the_global_state_depends_only_on_the_seed(tmp_path):
    serial, smp, mpi, other = (Toy.create(tmp_path / name) for name in "abcd")
    overrides = {"values": ["toy.offset=0.5"]}  # which spawned workers must be told of
    serial.call(*NOISY, **overrides)
    smp.run(*NOISY, "pipeline.debug=T", smp=2, **overrides)
    mpi.run(*NOISY, "sbi.device=gpu", ranks=3, **overrides)
    other.call(*NOISY, "sbi.seed=1", **overrides)

    expected = simulations(serial.store())
    assert simulations(smp.store()) == expected == simulations(mpi.store())
    assert not {row[2] for row in expected.values()} & {
        row[2] for row in simulations(other.store()).values()
    }
    store = serial.store()
    noise = [
        store.outcomes[r.index].draws[0, 0] - r.theta[0]
        for r in store.batches[0, "design"].requests
    ]
    assert len(np.unique(np.round(noise, 9))) == len(noise)
    assert np.mean(noise) == pytest.approx(0.5, abs=0.06)
    assert not any(call.has_tensorflow for call in smp.calls() + mpi.calls())


@pytest.mark.parametrize(
    ("samplers", "environment"),
    [("emcee", {}), ("sbi emcee", {"TOY_USES_TENSORFLOW": 1}), ("sbi grid", {})],
)
def test_stock_samplers_run_on_local_workers(toy, samplers, environment):
    options = (f"runtime.sampler={samplers}", "grid.nsample_dimension=4")
    toy.run(*options, smp=2, values=["toy.offset=0.05"], **environment)
    rows = toy.rows()
    assert len(rows) == (16 if "grid" in samplers else 40)
    chi2 = np.sum((rows[:, :2] @ RESPONSE.T + 0.05 - [0.2, -0.1, 0.1, 0.25]) ** 2, 1) / SIGMA**2
    assert rows[:, -1] - rows[:, -2] == pytest.approx(-chi2 / 2)
    assert len({call.process for call in toy.calls()}) > 1


def test_a_busy_rank_is_passed_over(toy):
    """Rank 1 is held in its first simulation, so a split made in advance would never end."""
    (hold := toy.folder / "hold").touch()
    faults = {"TOY_FAULT": "hold", "TOY_RANK": 1, "TOY_ABOVE": -1}
    job = toy.start("sbi.stage=simulate", "sbi.mode=batch", ranks=2, **faults)
    job.wait_until(lambda: len(toy.calls("end")) == 39)
    job.wait_until(lambda: len(toy.store().outcomes) == 39)  # stored before the batch has ended
    hold.unlink()
    assert job.wait().status == 0
    assert Counter(call.rank for call in toy.calls()) == {0: 39, 1: 1}


def test_rank_0_stops_simulating_if_that_starves_the_others(toy):
    faults = {"TOY_FAULT": "keep the lock", "TOY_RANK": 0, "TOY_ABOVE": -1}
    result = toy.run("sbi.stage=simulate", "sbi.mode=batch", ranks=4, **faults)
    assert "rank 0 now only hands out points" in result.log
    assert len(toy.store().outcomes) == 40


def test_threads_are_shared_among_those_on_the_same_cores():
    def seat(host, first, count):
        return Seat(host, frozenset(range(first, first + count)))

    four_cores_of_a_large_node = [seat("a", 0, 4)] * 4
    assert threads_for(four_cores_of_a_large_node[0], four_cores_of_a_large_node) == 1
    bound = [seat("a", 0, 8), seat("a", 8, 8), seat("b", 0, 8), seat("b", 0, 8)]
    assert [threads_for(one, bound) for one in bound] == [8, 8, 4, 4]


def test_a_noisy_run_keeps_tensorflow_quiet_and_on_the_root(toy):
    options = ("toy.noisy=T", "sbi.method=paper", "sbi.simulations=130")
    result = toy.attempt(*options, smp=2, TF_CPP_MIN_LOG_LEVEL=None)
    assert result.status == 3 * ("#trusted=False" in toy.chain.read_text()), result.log
    root, *_ = calls = toy.calls()
    assert not any(call.has_tensorflow for call in calls if call.process != root.process)
    during_run = result.log.rpartition("*****\n")[2].splitlines()
    assert any("validation loss" in line for line in during_run)
    assert [line for line in during_run if not line.startswith("sbi: ")] == [
        "Total posterior evaluations = 130 across all processes",
        "Successful posterior evaluations = 130 across all processes",
        "the toy has cleaned up",
    ]


def test_a_ranks_worker_can_import_mpi4py(toy):
    toy.run("sbi.time_limit=60", "sbi.stage=simulate", ranks=2, TOY_IMPORTS_MPI=1)
    assert not toy.store().failures()


# With a tiny block size, these orders take the route of a message beyond 2 GiB.
LARGE_ORDERS = """
import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5
from sbi_sampler.execution import mpi

pkl5._bigmpi.blocksize, comm, orders = 64, MPI.COMM_WORLD, np.arange(10_000.0)
split, sizes = type(pkl5._bigmpi).__call__, []
type(pkl5._bigmpi).__call__ = lambda self, data: sizes.append(len(data)) or split(self, data)
if comm.rank:
    mpi.serve(comm, lambda received: np.testing.assert_array_equal(received, orders))
else:
    mpi.MpiPool(comm, (orders,), None).close()
assert max(sizes) >= orders.nbytes
"""


def test_large_orders_are_sent_in_blocks(toy):
    result = toy.launch(["mpirun", "-n", "2", sys.executable, "-c", LARGE_ORDERS]).wait()
    assert result.status == 0, result.log
