"""The problems in ../shared/problems with default options: cost, accuracy and the verdict.

Each run also has faults planted in it, to see whether the checks would have found them.
"""

import json
import runpy
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import chdir, redirect_stdout
from unittest import mock

import numpy as np
from cosmosis.main import run_cosmosis
from cosmosis.runtime.config import Inifile

from benchmarks import runs
from benchmarks.diagnostics import Run, spoiled_verdict
from sbi_sampler.inference import finish

FOLDER = runs.SHARED / "problems"
SCORER = runpy.run_path(str(FOLDER / "run.py"))
# The most evaluations of the whole pipeline, and the highest C2ST.
TARGETS = {
    "cmb": (100, 0.54),
    "desi_w0wa": (150, 0.54),
    "ridge": (180, 0.54),
    "mirror_modes": (400, 0.54),
    "kink": (400, 0.54),
    "step": (400, 0.54),
    "jitter": (400, 0.56),
    "failing_edge": (600, 0.54),
    "scalar_w0wa": (300, 0.54),
    "scalar_kids": (275, 0.54),
    "threetwo30": (250, 0.56),
    "threetwo50": (400, 0.56),
}
SEEDS = {"failing_edge": 10}


def one_run(name: str, seed: int) -> dict:
    """In this process, so that its findings are at hand."""
    out = runs.RESULTS / f"{name}-{seed}"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    model = runpy.run_path(str(FOLDER / name / "model.py"))
    SCORER["write_ini"](FOLDER / name, model, out)
    options, started = {("sbi", "seed"): str(seed), ("sbi", "report"): "F"}, time.process_time()
    with (
        chdir(out),
        (out / "log.txt").open("w") as log,
        redirect_stdout(log),
        mock.patch.object(finish, "diagnose", wraps=finish.diagnose) as spy,
    ):
        run_cosmosis(Inifile("run.ini", override=options))
        found = {"cost": SCORER["cost"](model, out), "cpu": round(time.process_time() - started)}
        found["caught"] = list(spoiled_verdict(Run(*spy.call_args.args[:2]), seed).values())
    return found | SCORER["score"](FOLDER / name, model, out)


def main(names: Sequence[str] = ()) -> int:
    met, right, caught = [], [], []
    for name in names or TARGETS:
        (cost, c2st), results = TARGETS[name], []
        for seed in range(SEEDS.get(name, 5)):
            results.append(found := one_run(name, seed))
            print(f"  {name} {seed}: {json.dumps(found)}", flush=True)
            allowed = 0.08 + 3 * found["log_z_error"]
            is_right = bool(found["c2st"] <= c2st and found["forbidden"] < 0.03)
            met.append(is_right and found["trusted"] and abs(found["log_z_off"]) < allowed)
            right += [found["trusted"]] * is_right
            caught += [found["caught"]] * is_right
        met.append(runs.report(f"{name}: cost", np.median([r["cost"] for r in results]), cost))
    narrow, shifted = np.sum(caught, axis=0)
    details = f"of {len(right)}; caught when 20% narrow: {narrow}; when shifted: {shifted}"
    met.append(runs.report("right posteriors doubted", 1 - np.mean(right), 0.05, details))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
