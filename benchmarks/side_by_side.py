"""Time against the peers. Run it on a quiet machine.

SBI_PYTHON names an interpreter that has `sbi`, if this one has not. PYDELFI_PYTHON names one that
has PyDELFI; without it, that comparison is left out.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from unittest import mock

import numpy as np

from benchmarks import runs

GAUSSIAN, EXACT = runs.STANDIN / "gaussian.ini", runs.case_file("noisy_mock")
PEERS = runs.ROOT / "benchmarks" / "peers"
GOAL = 0.58


def default() -> bool:
    """The stand-in's simulations take milliseconds, so the whole run bounds all the rest."""
    times = {
        name: runs.cosmosis("default", GAUSSIAN, *runs.SBI, "sbi.report=T", **how)[1].seconds
        for name, how in {
            "serial": {},
            "--smp 2": {"flags": ["--smp", "2"]},
            "two ranks": {"launcher": ["mpirun", "-n", "2"], "flags": ["--mpi"]},
        }.items()
    }
    details = ", ".join(f"{name} {seconds:.1f}" for name, seconds in times.items())
    return runs.report("seconds for the default stand-in run", max(times.values()), 45, details)


def against_sbi() -> bool:
    for simulations in (1000, 2000, 4000):
        options = ("sbi.noise_draws=1", f"sbi.simulations={simulations}")
        chain, usage = runs.cosmosis("race", GAUSSIAN, *runs.SBI, *options)
        if (ours := runs.score(chain, EXACT)["c2st_12d"]) <= GOAL:
            break
    print(f"ours: C2ST {ours} from {simulations} simulations in {usage.seconds:.1f} s", flush=True)
    # No choice of sampler can make sbi quicker than its training alone.
    theirs = _sbi_result()
    details = f"of its training alone; {usage.seconds / theirs['seconds']:.3f} of its whole run"
    ratio = usage.seconds / theirs["training"]
    return runs.report(f"time to C2ST {GOAL} over sbi's", ratio, 0.5, details) and ours <= GOAL


def _sbi_result() -> dict[str, float]:
    """If it never reaches the goal, its time to 11,000 simulations is a lower bound."""
    folder, python = runs.RESULTS / "race", os.environ.get("SBI_PYTHON", sys.executable)
    command = [python, "-B", PEERS / "sbi_nle.py", runs.STANDIN, folder, str(time.time())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        (folder / "sbi.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stderr=log, **pipes) as peer,
    ):
        for line in peer.stdout:
            result = json.loads(line) | {
                "c2st": runs.score(folder / "samples.npy", EXACT)["c2st_12d"]
            }
            print(f"sbi: {result}", flush=True)
            if result["c2st"] <= GOAL:
                break
            peer.stdin.write("\n")
    return result


def paper() -> bool:
    """Training includes compiling and the Fisher pre-training."""
    environment = dict(os.environ)  # importing TensorFlow 2 adds settings that break version 1
    from cosmosis.main import run_cosmosis

    from sbi_sampler.core.tensorflow import start_tensorflow

    start_tensorflow("cpu")
    from sbi_sampler.estimators.flows.trainer import Trainer

    train, rows, seconds = Trainer.train, {}, []

    def timed(trainer, weights, examples, *arguments, **options):
        rows.update(
            {f"x{len(seconds)}": examples.x, f"conditions{len(seconds)}": examples.conditions}
        )
        started = time.process_time()
        result = train(trainer, weights, examples, *arguments, **options)
        seconds.append(time.process_time() - started)
        return result

    folder = runs.RESULTS / "paper"
    shutil.rmtree(folder, ignore_errors=True)
    options = [*runs.SBI, "sbi.method=paper", "sbi.simulations=11000", "sbi.device=cpu"]
    options += [f"output.filename={folder}/chain.txt", "runtime.verbosity=muted"]
    override = {tuple(key.split(".")): value for key, value in (o.split("=", 1) for o in options)}
    with (
        mock.patch.object(Trainer, "train", timed),
        mock.patch.dict(os.environ, STANDIN=str(runs.STANDIN)),
    ):
        run_cosmosis(str(GAUSSIAN), override=override)
    c2st = runs.score(folder / "chain.txt", EXACT)["c2st_12d"]
    met = runs.report("method = paper, C2ST", c2st, 0.55, f"{sum(seconds):.0f} CPU-s of training")
    if python := os.environ.get("PYDELFI_PYTHON"):
        np.savez(folder / "rounds.npz", **rows)
        command = [python, "-B", PEERS / "pydelfi_training.py", "rounds.npz"]
        theirs = float(subprocess.check_output(command, cwd=folder, env=environment))
        ratio = sum(seconds) / theirs
        met &= runs.report("training time over PyDELFI's", ratio, 1 / 3, f"{theirs:.0f} CPU-s")
    return met


def main(names: Sequence[str] = ()) -> int:
    steps = {"default": default, "sbi": against_sbi, "paper": paper}
    met = [steps[name]() for name in names or steps]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
