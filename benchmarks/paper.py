"""The figures of docs/paper.md, on the stand-in. Name some to run only those, as in `2:paper 8`.

Finished runs are kept in output/bench/figures, so a second call only draws them again.
"""

import json
import sys
from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.special import softmax

from benchmarks import runs
from sbi_sampler import load
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN

FOLDER, PICTURES = runs.RESULTS / "figures", runs.ROOT / "docs" / "paper"
METHODS = ("paper", "nle")
WIDEST, COLOURS = 1300, 48
FIGURES = "2345678"
WITH_A_HYPERCUBE = "346"  # the default method takes its rows from the same one
MOST_C2ST = {"paper": {2: 0.60, 3: 0.65, 12: 0.55}, "nle": {2: 0.53, 3: 0.53, 12: 0.53}}


def figure(number: str, method: str) -> bool:
    name = f"figure{number}_{method}"
    command = [sys.executable, "-m", "sbi_sampler.cli", "paper", number]
    command += [runs.STANDIN / "gaussian.ini", "--method", method, "--output", FOLDER]
    command += ["--batch", 24_000] * (number in WITH_A_HYPERCUBE)
    command += ["-p", f"standin.case={runs.case_file('paper_mock')}"]
    usage = runs.measure(command, FOLDER / f"{name}.log")
    numbers = json.loads((FOLDER / f"{name}.json").read_text())
    print(f"{name}, {usage.cpu_seconds:.0f} CPU-s:", *numbers["summary"], sep="\n  ", flush=True)
    _shrink(name)
    if number == "3":
        return _exact_widths(numbers)
    met = [
        runs.report(f"  C2ST in {size}", test["score"], MOST_C2ST[method][size])
        for test in numbers.get("c2st", ())
        if (size := len(test["columns"]))
    ]
    return all(met)


def _exact_widths(numbers: dict) -> bool:
    """Figure 3's yardstick is learned, so reweight some posteriors by the exact likelihood."""
    sys.path.insert(0, str(runs.STANDIN))
    from kids_standin import Theory, omega_m_and_s8

    theory, noise = Theory(), GaussianNoise(np.load(runs.STANDIN / "covariance.npy"))
    (home,) = FOLDER.glob("runs/*/mocks-*")
    mocks = Store.open(home / "store").batches[0, DESIGN].requests
    models = map(load, FOLDER.glob("runs/*/reanalysis-*/learned-*/model.npz"))
    whole = next(
        model
        for model in models
        if model.origin.mode == "amortised" and len(model.origin.observation) == noise.size
    )
    errors = []
    for number in (0, 1, 10, 91, 100, numbers["worst"]):  # the fiducial mock, and the corners
        vector = theory(mocks[number].theta)[0]
        rows = whole.sample(vector, 2000)
        exact = -noise.chi2(theory(rows) - vector) / 2
        weights, s8 = (
            softmax(exact - whole.at(vector).log_likelihood(rows)),
            omega_m_and_s8(rows)[1],
        )
        errors.append(s8.std() / np.sqrt(np.cov(s8, aweights=weights, ddof=0)) - 1)
    return runs.report("  error of the whole vector's widths", np.abs(errors).max(), 0.01)


def _shrink(name: str) -> None:
    PICTURES.mkdir(exist_ok=True)
    with Image.open(FOLDER / f"{name}.png") as picture:
        picture.thumbnail((WIDEST, WIDEST))
        small = picture.convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)
        small.save(PICTURES / f"{name}.png", optimize=True)


def main(names: Sequence[str] = ()) -> int:
    wanted = [name.partition(":") for name in names or FIGURES]
    met = [figure(number, m) for number, _, one in wanted for m in ([one] if one else METHODS)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
