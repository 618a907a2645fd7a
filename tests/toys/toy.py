"""Run the toy pipeline with the stock `cosmosis` command. benchmarks/cluster.py uses this too."""

import io
import logging
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cosmosis.main
import numpy as np

import sbi_sampler
from sbi_sampler.simulation.store import Store
from tests.toys.toy_module import RESPONSE, SIGMA

PLUGIN = Path(sbi_sampler.__file__).parent / "cosmosis" / "plugin.py"
PATIENCE = 240  # seconds before a job counts as hung
RECHECKS = 3  # stored points that a resumed run runs again
ALL_PASSED = "Checks passed: calibration, fit, exact."
EXACT_MEAN = np.array([0.2, -0.1])
FILES = {
    "data.txt": "0.2 -0.1 0.1 0.25\n",
    "values.ini": "[toy]\na = -1.0 0.0 1.0\nb = -1.0 0.0 1.0\noffset = 0.0\n",
    "pipeline.ini": """
[DEFAULT]
stem = data
[runtime]
sampler = sbi
import_samplers = ${SBI_SAMPLER}
[output]
filename = output/chain.txt
[sbi]
simulations = 40
samples = 500
report = F
[emcee]
walkers = 8
samples = 5
nsteps = 5
[pipeline]
modules = toy
values = values.ini
extra_output = toy/total
[toy]
file = toy_module.py
data_file = %(stem)s.txt
""",
}


class Call(NamedTuple):
    process: int
    rank: int
    a: float
    time: float
    has_tensorflow: bool
    threads: int


@dataclass(frozen=True)
class Result:
    status: int
    log: str

    @property
    def last_line(self):
        return self.log.splitlines()[-1]


@dataclass(frozen=True)
class Job:
    process: subprocess.Popen
    log: Path

    def wait(self):
        try:
            return Result(self.process.wait(PATIENCE), self.log.read_text())
        finally:
            self.kill()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise AssertionError(f"The job ended or hung first:\n{self.log.read_text()}")
            time.sleep(0.01)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@dataclass(frozen=True)
class Toy:
    folder: Path

    @classmethod
    def create(cls, folder):
        folder.mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("toy_module.py"), folder)
        for name, text in FILES.items():
            (folder / name).write_text(text)
        return cls(folder)

    def copy(self, folder):
        """With its results, but no record of calls."""
        return Toy(shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns("*.log")))

    @property
    def chain(self):
        return self.folder / "output/chain.txt"

    @property
    def store_folder(self):
        return self.folder / "output/chain.sbi/store"

    def rows(self):
        return np.loadtxt(self.chain)

    def assert_exact_posterior(self):
        samples = self.rows()[:, :2]
        sigma = SIGMA * np.sqrt(np.diag(np.linalg.inv(RESPONSE.T @ RESPONSE)))
        np.testing.assert_allclose(samples.mean(axis=0), EXACT_MEAN, rtol=0, atol=0.015)
        np.testing.assert_allclose(samples.std(axis=0), sigma, rtol=0.1)

    def store(self):
        return Store.open(self.store_folder)

    def start(self, *options, ranks=0, smp=0, values=(), prefix=(), **environment):
        """`options` are -p overrides. Set TOY_MPIRUN to try another MPI."""
        command = [*prefix, "cosmosis", "pipeline.ini"]
        if ranks:
            launcher = shlex.split(os.environ.get("TOY_MPIRUN", "mpirun"))
            command = [*launcher, "-n", str(ranks), *command, "--mpi"]
        command += ["--smp", str(smp)] if smp else []
        command += ["-p", *options] if options else []
        command += ["-v", *values] if values else []
        return self.launch(command, **environment)

    def launch(self, command, **environment):
        """A variable given as None is unset."""
        variables = {
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "SBI_SAMPLER": PLUGIN,
            "OMP_NUM_THREADS": 1,
            "PYTHONDONTWRITEBYTECODE": 1,
            **environment,
        }
        log = self.folder / f"job-{time.monotonic_ns()}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env={name: str(value) for name, value in variables.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        return Job(process, log)

    def attempt(self, *options, **keywords):
        return self.start(*options, **keywords).wait()

    def run(self, *options, **keywords):
        result = self.attempt(*options, **keywords)
        assert result.status == 0, result.log
        return result

    def call(self, *options, values=(), status=0, **environment):
        """A serial run in this process, which saves starting Python."""
        command = ["in-process", "pipeline.ini", "-p", *options, "-v", *values]
        variables = {name: str(value) for name, value in environment.items()}
        with ExitStack() as stack:
            stack.enter_context(chdir(self.folder))
            stack.enter_context(mock.patch.dict(os.environ, variables, SBI_SAMPLER=str(PLUGIN)))
            stack.enter_context(mock.patch("sys.argv", command))
            logger = logging.getLogger("sbi_sampler")  # the plug-in takes it over
            stack.callback(logger.setLevel, logger.level)
            stack.enter_context(mock.patch.multiple(logger, handlers=[], propagate=True))
            stack.callback(sys.modules.pop, "toy_module", None)  # CosmoSIS imports by bare name
            log = stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(log))
            try:
                result = Result(cosmosis.main.main(), log.getvalue())
            except SystemExit as end:
                result = Result(end.code, log.getvalue())
        assert result.status == status, result.log
        return result

    def calls(self, event="start"):
        path = self.folder / "calls.log"
        text = path.read_text() if path.exists() else ""
        rows = [[*line.split(), 0] for line in text.rpartition("\n")[0].splitlines()]
        return [
            Call(int(r[1]), int(r[2]), float(r[3]), float(r[4]), r[5] == "True", int(r[6]))
            for r in rows
            if r[0] == event
        ]

    def has_met_its_fault(self):
        return (self.folder / "has_failed").exists()

    def wait_for_workers_to_end(self):
        """A launcher's ranks are in process groups of their own, and die a moment after it."""
        deadline = time.monotonic() + PATIENCE
        while left := [p for p in {call.process for call in self.calls()} if _is_running(p)]:
            assert time.monotonic() < deadline, f"processes {left} outlived their job"
            time.sleep(0.02)


def simulations(store):
    """Everything that a seed decides, in a form that compares exactly."""

    def plain(array):
        return None if array is None else array.tolist()

    return {
        r.index: (batch.round, plain(r.theta), r.seed, plain(o.theory), plain(o.draws), o.failure)
        for batch in store.batches.values()
        for r in batch.requests
        if (o := store.outcomes.get(r.index))
    }


def _is_running(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")
