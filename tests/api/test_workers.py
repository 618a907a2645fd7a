"""`infer` with workers, a communicator and a folder."""

import os
import signal
import sys
import time
from contextlib import chdir

import numpy as np
import pytest

from sbi_sampler import SbiError, infer, load
from sbi_sampler.cli.main import main
from sbi_sampler.simulation.store import Store
from tests.toys.toy import Toy

X = np.linspace(-1, 1, 6)
PRIOR = {"a": (-2, 2), "b": (-2, 2)}
OPTIONS = {"covariance": 0.04 * np.eye(6), "simulations": 50, "samples": 500, "report": False}

# It has no main guard, and its simulator belongs to __main__, as a notebook's does.
SCRIPT = f"""
import os, sys, time
import numpy as np
from sbi_sampler import infer

x, more = np.linspace(-1, 1, 6), {{"workers": 2}}
if "mpi" in sys.argv:
    from mpi4py import MPI
    more = {{"comm": MPI.COMM_WORLD}}

def line(theta, rng):
    with open("calls.log", "a") as calls:
        print("start", os.getpid(), 0, 0, 0, False, file=calls)
    time.sleep(0.05)
    if os.environ.get("PMI_RANK", "") == os.environ.get("FAILING_RANK"):
        raise RuntimeError("no licence")
    return theta[0] + theta[1] * x

options = {{**{ {k: v for k, v in OPTIONS.items() if k != "covariance"} }, **more}}
found = infer({PRIOR}, line, 0.3 + x, covariance=0.04 * np.eye(6), folder="run", **options)
np.save(f"samples{{os.environ.get('PMI_RANK', '')}}.npy", found.samples)
"""


def line(theta, rng):
    return theta[0] + theta[1] * X


@pytest.fixture(scope="module")
def serial():
    return infer(PRIOR, line, 0.3 + X, **OPTIONS)


@pytest.fixture
def script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    return Toy(tmp_path)


def test_a_killed_script_with_workers_resumes_to_the_serial_result(script, serial):
    job = script.launch([sys.executable, "script.py"])
    job.wait_until(lambda: len(script.calls()) > 25)
    os.kill(job.process.pid, signal.SIGKILL)
    script.wait_for_workers_to_end()
    job.kill()
    stored = len(Store.open(script.folder / "run/store").outcomes)
    assert stored >= len(script.calls()) - 2
    result = script.launch([sys.executable, "script.py"]).wait()
    assert result.status == 0, result.log
    assert len({call.process for call in script.calls()}) > 2
    np.testing.assert_array_equal(np.load(script.folder / "samples.npy"), serial.samples)


def test_every_rank_gets_an_error_and_then_the_serial_result(script, serial):
    command = ["mpirun", "-n", "2", sys.executable, "script.py", "mpi"]
    failed = script.launch(command, FAILING_RANK=1).wait()
    assert failed.status != 0
    assert "Rank 1 failed with RuntimeError: no licence" in failed.log
    result = script.launch(command).wait()
    assert result.status == 0, result.log
    for rank in range(2):
        np.testing.assert_array_equal(np.load(script.folder / f"samples{rank}.npy"), serial.samples)


@pytest.mark.parametrize(("workers", "error"), [(1, ZeroDivisionError), (2, SbiError)])
def test_an_exception_loses_nothing(tmp_path, serial, workers, error):
    def fragile(theta, rng):
        finished = len(list(tmp_path.glob("*.done")))
        if finished >= 30 and not (tmp_path / "mended").exists():
            return 1 / 0
        (tmp_path / f"{time.time_ns()}-{os.getpid()}.done").touch()
        return theta[0] + theta[1] * np.linspace(-1, 1, 6)

    arguments = {"folder": tmp_path / "run", "workers": workers, **OPTIONS}
    with pytest.raises(error, match="division by zero"):
        infer(PRIOR, fragile, 0.3 + X, **arguments)
    assert len(Store.open(tmp_path / "run/store").outcomes) == len(list(tmp_path.glob("*.done")))
    (tmp_path / "mended").touch()
    resumed = infer(PRIOR, fragile, 0.3 + X, **arguments | {"workers": 1})
    np.testing.assert_array_equal(resumed.samples, serial.samples)


def test_other_data_start_another_store(tmp_path):
    infer(PRIOR, line, 0.3 + X, folder=tmp_path, **OPTIONS)
    moved = infer(PRIOR, line, 0.8 + X, folder=tmp_path, **OPTIONS)
    assert moved.samples[:, 0].mean() == pytest.approx(0.8, abs=0.02)
    assert (tmp_path / "store.kept-1").is_dir()


def test_the_commands_take_the_folder(tmp_path, capsys):
    with chdir(tmp_path):
        first = infer(PRIOR, line, 0.3 + X, folder="run", **OPTIONS)
        infer({"a": (-2, 2), "b": (0, 2)}, line, 0.3 + X, folder="narrow", **OPTIONS)
        infer(PRIOR, line, 0.3123 + 1.0456 * X, folder="other", **OPTIONS)
        assert load("run").evidence == first.evidence
        for command in (
            "report run",
            "evidence run",
            "compare narrow run",
            "tension run other --shared a b --live-points 100",
            "infer run --drop 0 --limit a 0 2 --no-report -o cut.txt",
        ):
            assert main(command.split()) == 0, capsys.readouterr()
        log_b = float(capsys.readouterr().out.split("ln B = ")[1].split()[0])
        assert log_b == pytest.approx(np.log(2), abs=0.06)
        assert np.loadtxt("cut.txt")[:, :2].mean(axis=0) == pytest.approx([0.3, 1], abs=0.02)
        assert (tmp_path / "run/report.html").exists()
