"""Parallel efficiency, the cost of idle ranks, and recovery from kills at random moments.

    python -m benchmarks.cluster [efficiency | idle | kills]

Run it from the repository root, on Linux. It uses the tests' toy pipeline, and exits with 1 on a
missed target. TOY_MPIRUN names another launcher than `mpirun`.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tests.toys.toy import RECHECKS, Toy, simulations

RANKS, MEAN_SLEEP, KILLS = 8, 0.5, 50
POOLS: list[dict[str, int]] = [{}, {}, {"ranks": 2}, {"ranks": 3}, {"smp": 2}]


def efficiency(folder: Path) -> bool:
    """Time in the simulator, over the ranks' time from a round's first start to its last end."""
    shares = {}
    for mode in ("batch", "active"):
        toy = Toy.create(folder / mode)
        toy.run(f"sbi.mode={mode}", "sbi.simulations=400", ranks=RANKS, TOY_SLEEP=MEAN_SLEEP)
        starts, ends = (np.sort([call.time for call in toy.calls(e)]) for e in ("start", "end"))
        busy = available = 0.0
        rounds = [batch for batch in toy.store().batches.values() if batch.purpose == "design"]
        for batch in rounds:
            first, last = batch.requests[0].index, batch.requests[-1].index
            busy += np.sum(ends[first : last + 1] - starts[first : last + 1])
            available += RANKS * (ends[last] - starts[first])
        shares[mode] = busy / available
        sizes = [len(batch.requests) for batch in rounds]
        print(f"efficiency on {RANKS} ranks, mode = {mode}: {shares[mode]:.1%}; rounds of {sizes}")
    return min(shares.values()) >= 0.9


def idle(folder: Path) -> bool:
    """Rank 1 is held in a simulation, so rank 0 waits for it and the others wait for rank 0."""
    toy, seconds = Toy.create(folder), 10
    (hold := folder / "hold").touch()
    faults = {"TOY_FAULT": "hold", "TOY_RANK": 1, "TOY_ABOVE": -1}
    job = toy.start("sbi.mode=batch", ranks=4, **faults)
    job.wait_until(lambda: len(toy.calls("end")) == 39)
    processes = {call.rank: call.process for call in toy.calls() if call.rank != 1}
    before = {rank: _processor_seconds(process) for rank, process in processes.items()}
    time.sleep(seconds)
    used = {rank: (_processor_seconds(p) - before[rank]) / seconds for rank, p in processes.items()}
    hold.unlink()
    print(
        "idle ranks' share of a core:", ", ".join(f"{r}: {u:.1%}" for r, u in sorted(used.items()))
    )
    return job.wait().status == 0 and max(used.values()) < 0.05


def kills(folder: Path) -> bool:
    """Each kill comes at a random moment after the sampler starts, in a pool chosen at random."""
    budget, rng = "sbi.simulations=120", np.random.default_rng(0)
    reference = Toy.create(folder / "unbroken")
    reference.run(budget)
    killed = runs = lost = repeated = unequal = 0
    while killed < KILLS:
        toy, stored, runs = Toy.create(folder / str(runs)), {}, runs + 1
        status = None
        while status != 0:
            calls = len(toy.calls())
            job = toy.start(budget, **POOLS[rng.integers(len(POOLS))], TOY_SLEEP=0.05)
            if killed < KILLS:
                job.wait_until(lambda job=job: "Saving output" in job.log.read_text())
                time.sleep(rng.uniform(0, 2.5))
                job.kill()
            status = job.wait().status
            assert status in (0, -9), job.log.read_text()
            toy.wait_for_workers_to_end()
            killed += status != 0
            now = simulations(toy.store()) if toy.store_folder.exists() else {}
            lost += sum(now.get(index) != row for index, row in stored.items())
            # Two simulations can share a value of `a`, so count those that were still to do.
            to_do = Counter(
                r[1][0] for i, r in simulations(reference.store()).items() if i not in stored
            )
            again = Counter(call.a for call in toy.calls()[calls:]) - to_do
            repeated += max(again.total() - RECHECKS, 0)
            stored = now
        unequal += not (
            stored == simulations(reference.store())
            and np.array_equal(toy.rows(), reference.rows())
        )
    print(
        f"{killed} kills over {runs} runs: {lost} stored simulations lost, {repeated} run again, "
        f"{unequal} runs unlike the unbroken one"
    )
    return not (lost or repeated or unequal)


def _processor_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main(names: Sequence[str] = ()) -> int:
    parts = {part.__name__: part for part in (efficiency, idle, kills)}
    with tempfile.TemporaryDirectory() as folder:
        met = [parts[name](Path(folder) / name) for name in names or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
