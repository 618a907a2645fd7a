"""Nested sampling: `errors` against known evidences, and `speed` against its peers.

Run `speed` on a quiet machine. BLACKJAX_PYTHON names an interpreter that has BlackJAX as well as
this package, if this one has not.
"""

import json
import os
import subprocess
import sys
from collections.abc import Sequence

import numpy as np

from benchmarks import nested_problems, runs
from sbi_sampler.sampling.nested.sampler import nested_sample

SEEDS = 20
# Of 20 unit normals, the root mean square passes these in 1 trial of 1,000, as the mean passes 3.3.
LEAST_RMS, MOST_RMS, MOST_BIAS = 0.52, 1.54, 3.3
FINE = 0.02  # the error on ln Z at which the three are compared

# Each sampler has the quickest settings that were found to reach its error without a bias.
NAUTILUS = {"n_eff": FINE**-2, "n_live": 150, "n_networks": 1}
RACES = {
    "standin": {
        "ours": {"live_points": 200, "slices": 24, "bridge_draws": 20_000},
        "nautilus": NAUTILUS,
        "blackjax": {"live_points": 400, "deleted_share": 0.1},
    },
    "bananas": {
        "ours": {},
        "nautilus": NAUTILUS,
        "blackjax": {"live_points": 1400, "deleted_share": 0.5},
    },
}


def errors() -> bool:
    """The verdict is on `log_z`. The classic sum is shown too, as anesthetic works from it."""
    problems = {f"gaussian, {d}": nested_problems.gaussian(d) for d in (2, 5, 10, 20, 30)}
    for name in ("mixture", "funnel", "bananas"):
        problems[name] = getattr(nested_problems, name)()
    met = True
    for name, problem in problems.items():
        target = problem.target()
        results = [nested_sample(target, seed=seed) for seed in range(SEEDS)]
        print(f"{name}: {np.mean([run.evaluations for run in results]):.3g} evaluations")
        for estimate in ("log_z", "quadrature_log_z"):
            misses = np.array([getattr(run, estimate) for run in results]) - problem.log_z
            stated = np.array([getattr(run, f"{estimate}_error") for run in results])
            rms = np.sqrt(np.mean((misses / stated) ** 2))
            bias = abs(np.mean(misses / stated)) * np.sqrt(SEEDS)
            agrees = LEAST_RMS < rms < MOST_RMS and bias < MOST_BIAS
            print(
                f"  {estimate}: mean miss {misses.mean():+.4f}, scatter {misses.std(ddof=1):.4f}, "
                f"stated {stated.mean():.4f}, rms pull {rms:.2f} ({'agrees' if agrees else 'OFF'})",
                flush=True,
            )
            met &= bool(agrees) or estimate != "log_z"
    return met


def speed() -> bool:
    met = True
    for problem, settings in RACES.items():
        ours, nautilus, blackjax = (_cold_run(name, problem, s) for name, s in settings.items())
        # BlackJAX would take minutes to reach the error, so its time is scaled.
        extra = blackjax["scaling_seconds"] * ((blackjax["error"] / FINE) ** 2 - 1)
        scaled = blackjax | {"seconds": blackjax["seconds"] + extra}
        print(f"{problem}, blackjax scaled to an error of {FINE}: {scaled['seconds']:.0f} s")
        met &= _compare(f"{problem}, error {FINE}", ours, nautilus, scaled)
        met &= ours["error"] <= FINE and abs(ours["miss"]) < 3 * FINE
        # Ours is not run again more coarsely: most of its time is compiling.
        _compare(f"{problem}, BlackJAX's error of {blackjax['error']:.2f}", ours, blackjax)
    return met


def _compare(label: str, ours: dict[str, float], *peers: dict[str, float]) -> bool:
    ratio = ours["seconds"] / min(peer["seconds"] for peer in peers)
    whole = [run["seconds"] + run["import_seconds"] for run in (ours, *peers)]
    details = f"{whole[0] / min(whole[1:]):.2f} with imports"
    return runs.report(f"{label}: time over the faster peer's", ratio, 0.5, details)


def _cold_run(sampler: str, problem: str, settings: dict[str, float]) -> dict[str, float]:
    python = os.environ.get(f"{sampler.upper()}_PYTHON", sys.executable)
    command = [python, "-m", "benchmarks.peers.evidence", sampler, problem, json.dumps(settings)]
    result = json.loads(subprocess.check_output(command, cwd=runs.ROOT))
    print(f"{problem}, {sampler}: {result}", flush=True)
    return result


def main(names: Sequence[str] = ()) -> int:
    steps = {"errors": errors, "speed": speed}
    met = [steps[name]() for name in names or steps]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
