"""C2ST against exact posteriors, as the median of three seeds."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks import runs, sbibm_tasks
from sbi_sampler import infer

SEEDS = (0, 1, 2)
ONE_DRAW = ("sbi.noise_draws=1",)
BLACK_BOX = (f"standin.file={runs.ROOT}/benchmarks/modules/bench_black_box.py",)


@dataclass(frozen=True)
class Row:
    group: str
    case: str
    simulations: int | None
    target: float
    options: Sequence[str] = ()


GAUSSIAN = {"paper_mock": 0.53, "noisy_mock": 0.53, "real_data": 0.53, "far_mock": 0.54}
ROWS = [
    *(
        Row("gaussian", case, n, target)
        for n in (250, 400, None)
        for case, target in GAUSSIAN.items()
    ),
    *(Row("few", case, 115, 0.52) for case in GAUSSIAN),
    Row("one_draw", "noisy_mock", 1000, 0.55, ONE_DRAW),
    Row("one_draw", "noisy_mock", 2000, 0.55, ONE_DRAW),
    Row("black_box", "noisy_mock", 4000, 0.55, BLACK_BOX),
    Row("skewed", "skewed", 2000, 0.54, ONE_DRAW),
    Row("skewed", "skewed", 4000, 0.54, ONE_DRAW),
    Row("skewed", "skewed", 11_000, 0.59, ONE_DRAW),
]
TASK_TARGETS = {"two_moons": 0.554, "slcp": 0.713}


def standin(row: Row) -> bool:
    name, results = f"{row.group}-{row.case}-{row.simulations or 'auto'}", []
    for seed in SEEDS:
        chain, usage = runs.cosmosis(
            f"{name}-{seed}",
            runs.STANDIN / ("skewed.ini" if row.case == "skewed" else "gaussian.ini"),
            *runs.SBI,
            f"standin.case={runs.case_file(row.case)}",
            f"sbi.simulations={row.simulations or 'auto'}",
            f"sbi.seed={seed}",
            *row.options,
        )
        spent = {"simulations": int(runs.metadata(chain, "simulations")), "cpu": usage.cpu_seconds}
        results.append(runs.score(chain, runs.case_file(row.case)) | spent)
    figures = {key: np.array([result[key] for result in results]) for key in results[0]}
    median = {key: float(np.median(values)) for key, values in figures.items()}
    (runs.RESULTS / f"{name}.json").write_text(json.dumps(median))
    details = (
        f"seeds {figures['c2st_12d']}; simulations {figures['simulations']}; worst S8 shift "
        f"{np.abs(figures['s8_shift_sigma']).max():.2f} sigma and width error "
        f"{np.abs(figures['s8_width_ratio'] - 1).max():.1%}; {median['cpu']:.0f} CPU-s"
    )
    stopped = row.simulations is not None or figures["simulations"].max() <= 500
    return runs.report(name, median["c2st_12d"], row.target, details) and stopped


def task(name: str) -> bool:
    simulator, prior = sbibm_tasks.TASKS[name]
    scores = np.empty((len(SEEDS), 3))
    for seed, number in np.ndindex(scores.shape):
        observation, reference = sbibm_tasks.observation_and_reference(name, number + 1)
        options = {"simulations": 5000, "samples": len(reference), "seed": SEEDS[seed]}
        samples = infer(prior, simulator, observation, **options).samples
        scores[seed, number] = sbibm_tasks.c2st(reference, samples)
        print(
            f"  {name}, seed {seed}, observation {number + 1}: {scores[seed, number]:.3f}",
            flush=True,
        )
    means = scores.mean(axis=1)
    return runs.report(name, np.median(means), TASK_TARGETS[name], f"seeds {means.round(3)}")


def main(groups: Sequence[str] = ()) -> int:
    met = [standin(row) for row in ROWS if not groups or row.group in groups]
    met += [task(name) for name in TASK_TARGETS if not groups or name in groups]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
