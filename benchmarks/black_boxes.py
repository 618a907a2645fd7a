"""Simulators with no likelihood, run with default options.

    python -m benchmarks.black_boxes [shared | own | cheap | peers]

Set SBI_PYTHON to run the `sbi` package in another interpreter.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Sequence

import numpy as np

from benchmarks import runs
from sbi_sampler import infer
from tests.toys.black_boxes import BLACK_BOXES

FOLDER = runs.SHARED / "problems"
SCORER = runpy.run_path(str(FOLDER / "run.py"))
NAMES = ("wishart", "poisson", "heavy_tails", "seedless", "variance_only")
SEEDS, MOST_SIMULATIONS, MOST_C2ST = range(3), 4000, 0.56


def _judged(name: str, results: list[dict]) -> list[bool]:
    cost, c2st, trusted = ([r[key] for r in results] for key in ("cost", "c2st", "trusted"))
    return [
        runs.report(f"{name}: simulations", max(cost), MOST_SIMULATIONS, f"{cost}"),
        runs.report(f"{name}: C2ST", max(c2st), MOST_C2ST, f"{np.round(c2st, 3)}; {trusted=}"),
        all(trusted),
    ]


def shared() -> list[bool]:
    met = []
    for name in NAMES:
        results = [SCORER["run"](FOLDER / name, seed) for seed in SEEDS]
        runs.RESULTS.mkdir(parents=True, exist_ok=True)
        (runs.RESULTS / f"black_box-{name}.json").write_text(json.dumps(results))
        print(f"{name}: CPU-seconds {[result['cpu'] for result in results]}")
        met += _judged(name, results)
    return met


def own() -> list[bool]:
    met = []
    for name, box in BLACK_BOXES.items():
        found = (infer(box.prior, box.simulate, box.data, seed=seed) for seed in SEEDS)
        results = [
            {
                "cost": p.simulations,
                "c2st": SCORER["c2st"](p.samples, box.exact),
                "trusted": p.trusted,
            }
            for p in found
        ]
        met += _judged(name, results)
    return met


def cheap() -> list[bool]:
    return [
        met for name in ("correlated lognormal", "skewed and unordered") for met in _cheap(name)
    ]


def _cheap(name: str) -> list[bool]:
    box = BLACK_BOXES[name]

    def score(label: str, simulations: int, **options: str) -> float:
        found = (
            infer(box.prior, box.simulate, box.data, simulations=simulations, seed=seed, **options)
            for seed in SEEDS
        )
        scores = [SCORER["c2st"](posterior.samples, box.exact) for posterior in found]
        print(f"{name}, {label}, {simulations} simulations: C2ST {np.round(scores, 3)}", flush=True)
        return float(np.mean(scores))

    with tempfile.TemporaryDirectory() as folder:
        biased, useless, size = f"{folder}/biased", f"{folder}/useless", len(box.data)
        infer(box.prior, box.approximate, box.data, folder=biased, simulations=10_000, report=False)
        noise = lambda _, rng: rng.standard_normal(size)  # noqa: E731
        infer(box.prior, noise, box.data, folder=useless, simulations=150, report=False)
        alone, few = score("alone", 1500), score("alone", 300)
        helped = score("with the cheap run", 300, cheap_run=biased)
        misled = score("with a useless run", 300, cheap_run=useless)
    return [
        runs.report("a fifth of the simulations, rise in C2ST", helped - alone, 0.01),
        runs.report("a useless cheap run, rise in C2ST", misled - few, 0.01),
    ]


def peers() -> list[bool]:
    """`sbi` gets twice our median simulations, and at least 3,000. It needs `shared` first."""
    met, script = [], runs.ROOT / "benchmarks/peers/sbi_black_box.py"
    for name in NAMES:
        results = json.loads((runs.RESULTS / f"black_box-{name}.json").read_text())
        ours = {key: np.median([r[key] for r in results]) for key in ("cost", "c2st", "cpu")}
        simulations = max(2 * int(ours["cost"]), 3000)
        for method in ("nle", "npe"):
            command = [os.environ.get("SBI_PYTHON", sys.executable), script, FOLDER / name, method]
            with tempfile.TemporaryDirectory() as folder:  # for its logs
                output = subprocess.check_output([*command, str(simulations)], cwd=folder)
            theirs = json.loads(output)
            details = f"{method} from {simulations}, in {theirs['cpu']} s to our {ours['cpu']:.0f}"
            met.append(runs.report(f"{name}: C2ST", ours["c2st"], theirs["c2st"], details))
            met.append(2 * ours["cpu"] <= theirs["cpu"])
    return met


def main(names: Sequence[str] = ()) -> int:
    parts = {part.__name__: part for part in (shared, own, cheap, peers)}
    return int(not all([met for name in names or parts for met in parts[name]()]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
