"""Time and memory with many simulations, many parameters and long vectors."""

import sys
from collections.abc import Sequence

from benchmarks import runs

# parameters, points, simulations, whether the covariance is declared
SIZES = {
    "6000": (12, 270, 6000, False),
    "24000": (12, 270, 24_000, False),
    "100000": (12, 270, 100_000, False),
    "24000-declared": (12, 270, 24_000, True),
    "100000-declared": (12, 270, 100_000, True),
    "parameters": (40, 270, 6000, False),
    "parameters-declared": (40, 270, 600, True),
    "points": (12, 5000, 3000, False),
    "points-declared": (12, 5000, 150, True),
}


def run(name: str) -> bool:
    parameters, points, simulations, declared = SIZES[name]
    runs.RESULTS.mkdir(parents=True, exist_ok=True)
    values, ini = (runs.RESULTS / f"scale-{name}{end}.ini" for end in ("-values", ""))
    values.write_text("[model]\n" + "".join(f"p{i} = -2 0 2\n" for i in range(parameters)))
    ini.write_text(
        f"[pipeline]\nmodules = model\nvalues = {values}\n"
        f"[model]\nfile = benchmarks/modules/bench_synthetic.py\n"
        f"parameters = {parameters}\npoints = {points}\ndeclared = {declared}\n"
    )
    _, usage = runs.cosmosis(f"scale-{name}", ini, *runs.SBI, f"sbi.simulations={simulations}")
    kind = "declared Gaussian" if declared else "black box"
    label = f"GB for {parameters} parameters, {points} points, {simulations} simulations, {kind}"
    return runs.report(label, usage.gigabytes, 4, f"{usage.cpu_seconds:.0f} CPU-s")


def main(names: Sequence[str] = ()) -> int:
    met = [run(name) for name in names or SIZES]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
