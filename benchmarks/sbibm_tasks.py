"""Two moons and SLCP (Lueckmann et al. 2021), with observations and scoring from `sbibm`.

`sbibm` pins old releases of much else, so it is installed without its dependencies and only its
files are read. The two simulators are written here from the paper's definitions.
"""

import importlib.util
import runpy
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array


def two_moons(theta: Array, rng: np.random.Generator) -> Array:
    angle, radius = rng.uniform(-np.pi / 2, np.pi / 2), rng.normal(0.1, 0.01)
    crescent = np.array([radius * np.cos(angle) + 0.25, radius * np.sin(angle)])
    return crescent + np.array([-abs(theta[0] + theta[1]), theta[1] - theta[0]]) / np.sqrt(2)


def slcp(theta: Array, rng: np.random.Generator) -> Array:
    scales, rho = theta[2:4] ** 2, np.tanh(theta[4])
    covariance = np.outer(scales, scales) * [[1, rho], [rho, 1]] + 1e-6 * np.eye(2)
    return (theta[:2] + rng.standard_normal((4, 2)) @ np.linalg.cholesky(covariance).T).ravel()


TASKS = {
    "two_moons": (two_moons, {f"theta_{i}": (-1, 1) for i in range(2)}),
    "slcp": (slcp, {f"theta_{i}": (-3, 3) for i in range(5)}),
}


def observation_and_reference(task: str, number: int) -> tuple[Array, Array]:
    folder = _package() / "tasks" / task / "files" / f"num_observation_{number}"
    observation, reference = (
        np.loadtxt(folder / name, delimiter=",", skiprows=1)
        for name in ("observation.csv", "reference_posterior_samples.csv.bz2")
    )
    return observation, reference


def c2st(reference: Array, samples: Array) -> float:
    import torch

    score = runpy.run_path(str(_package() / "metrics" / "c2st.py"))["c2st"]
    return float(score(torch.tensor(reference).float(), torch.tensor(samples).float()))


def _package() -> Path:
    spec = importlib.util.find_spec("sbibm")
    if spec is None or spec.origin is None:
        raise SystemExit("This benchmark needs `pip install --no-deps sbibm`.")
    return Path(spec.origin).parent
