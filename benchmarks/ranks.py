"""How long many workers would take on `threetwo30`, by a simulated clock.

The run is real, but nothing sleeps: each simulation is booked on the worker that is free first, for
the time that its modules would have taken. The unit is one evaluation of the whole pipeline.
"""

import heapq
import runpy
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest import mock

from cosmosis.main import run_cosmosis
from cosmosis.runtime.config import Inifile

from benchmarks import runs
from sbi_sampler.cosmosis.pipeline import executors
from sbi_sampler.simulation.records import Receiver, Request, SerialExecutor, Simulator

PROBLEM = runs.SHARED / "problems" / "threetwo30"
SCORER = runpy.run_path(str(PROBLEM.parent / "run.py"))
MODEL = runpy.run_path(str(PROBLEM / "model.py"))


def _spent() -> float:
    stages, calls = MODEL["STAGES"], Path("calls.log").read_text().split()
    return sum(map(stages.get, calls)) / sum(stages.values())


class Clock(SerialExecutor):
    """It starts after the first evaluations, which one worker has made alone."""

    def __init__(self, simulator: Simulator, workers: int) -> None:
        self._run, self.now = simulator, _spent()
        self.first, self._free, self._ends = self.now, [self.now] * workers, []

    def submit(self, requests: Sequence[Request], receive: Receiver) -> None:
        for request in requests:
            before = _spent()
            with mock.patch.object(time, "sleep"):
                outcome = self._run(request)
            end = max(heapq.heappop(self._free), self.now) + _spent() - before
            heapq.heappush(self._free, end)
            heapq.heappush(self._ends, (end, request.index, request, outcome, receive))

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        while self._ends and not until():
            end, _, request, outcome, receive = heapq.heappop(self._ends)
            self.now = max(self.now, end)
            receive(request, outcome)

    def close(self) -> None:
        self._ends = []


def run(workers: int, option: str) -> tuple[float, float]:
    """The time, and the share of it that workers were busy."""
    out, clocks = runs.RESULTS / f"ranks-{workers}", []
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    SCORER["write_ini"](PROBLEM, MODEL, out)

    def start(factory: Callable[[], Simulator], *_: object) -> Clock:
        clocks.append(Clock(factory(), workers))
        return clocks[0]

    options = {("sbi", option): str(workers), ("sbi", "report"): "F"}
    with (
        chdir(out),
        Path("log.txt").open("w") as log,
        redirect_stdout(log),
        mock.patch.object(executors, "local_executor", start),
    ):
        run_cosmosis(Inifile("run.ini", override=options))
        clock, spent = clocks[0], _spent()
    found, busy = SCORER["score"](PROBLEM, MODEL, out), spent / workers / clock.now
    later = (spent - clock.first) / workers / (clock.now - clock.first)
    print(
        f"{workers} workers, {option} = {workers}: cost {spent:.0f}, time {clock.now:.1f}, "
        f"of which {clock.first:.1f} on one worker; {busy:.0%} busy, {later:.0%} after that; "
        f"C2ST {found['c2st']}, trusted: {found['trusted']}"
    )
    return clock.now, busy


def main(names: Sequence[str] = ("64", "8")) -> int:
    met = []
    if "64" in names:
        met.append(runs.report("64 workers, time", run(64, "round_size")[0], 15))
    if "8" in names:
        met.append(runs.report("8 workers, idle share", 1 - run(8, "overlap")[1], 0.1))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else main())
