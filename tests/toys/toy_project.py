"""A folder with a toy pipeline, the ways to run it, and exact posteriors to compare with."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from cosmosis.main import run_cosmosis
from cosmosis.runtime import Inifile, LikelihoodPipeline

from sbi_sampler.cli.commands.path import PLUGIN, shipped_folder
from sbi_sampler.cosmosis.discovery.probe import checked_prior, start_store
from sbi_sampler.cosmosis.options import read_settings
from sbi_sampler.cosmosis.simulator import stored_recipe
from sbi_sampler.runs.manifest import describe
from sbi_sampler.simulation.records import Request

TOYS = Path(__file__).with_name("toy_modules.py")
OURS = {"mock": "gaussian_mock", "like": "gaussian_like", "score": "score_compression"}
VALUES = {"a": "-1 0.2 2", "b": "-1 0.3 2"}
GRID = np.stack(np.meshgrid(*[np.linspace(-1, 2, 601)] * 2), axis=-1).reshape(-1, 2).T


class Project:
    """`modules` names classes of toy_modules.py or ours; `Noise.2` is a second `Noise`."""

    def __init__(self, modules, values=VALUES, priors=None, **sections):
        ini = {
            "runtime": {"sampler": "sbi", "import_samplers": PLUGIN},
            "output": {"filename": "out put/chain.txt", "format": "text"},
            "pipeline": {"modules": modules, "values": "values.ini", "priors": "priors.ini"},
            "sbi": {"samples": 3000, "report": "F"},
        }
        for name in modules.split():
            kind = name.partition(".")[0]
            ini[name] = {"file": TOYS, "setup": kind}
            if ours := OURS.get(kind):
                file = shipped_folder("modules") / ours / f"sbi_{ours}.py"
                ini[name] = {"file": file, "name": "toy"}
        for name, options in sections.items():
            ini[name] = ini.get(name, {}) | options
        write_ini("pipeline.ini", ini)
        write_ini("values.ini", {"p": values})
        write_ini("priors.ini", {"p": priors or {}})

    def pipeline(self):
        pipeline = LikelihoodPipeline(Inifile("pipeline.ini"))
        pipeline.setup_fast_subspaces()
        return pipeline

    def examine(self):
        return Examined(self.pipeline())

    def run(self, **arguments):
        assert run_cosmosis("pipeline.ini", **arguments) == 0
        return read_chain()

    def command(self, program, *arguments, ranks=None):
        folder = Path(sys.executable).parent
        path = f"{folder}{os.pathsep}{os.environ['PATH']}"
        launcher = ["mpirun", "-n", str(ranks)] if ranks else []
        return subprocess.run(
            [*launcher, program, *arguments],
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )

    def calls(self):
        """Runs of the costly module since this was last asked."""
        calls = Path("calls")
        count = len(calls.read_text()) if calls.exists() else 0
        calls.unlink(missing_ok=True)
        return count


class Examined:
    """What the sampler makes of a pipeline, before it learns anything."""

    def __init__(self, pipeline):
        settings = read_settings(pipeline.options)
        self.store = start_store(pipeline, checked_prior(pipeline, settings), settings, None)
        self.pipeline, self.recipe = pipeline, stored_recipe(self.store)
        self.layout, self.log = self.recipe.layout, "\n".join(describe(self.store))

    def simulate(self, theta, seed=1):
        return self.recipe(self.pipeline)(Request(0, np.array(theta), seed))


def write_ini(path, sections):
    with Path(path).open("w") as file:
        for section, options in sections.items():
            print(f"[{section}]", *(f"{k} = {v}" for k, v in options.items()), sep="\n", file=file)


def read_chain(path="out put/chain.txt"):
    """Columns by their lower-case names."""
    with Path(path).open() as file:
        names = file.readline().lstrip("#").lower().split()
    return dict(zip(names, np.loadtxt(path, ndmin=2).T, strict=True))


def assert_posterior(chain, log_posterior, shift=0.1, width=0.07):
    """Against `log_posterior(a, b)` on a grid: means in sigmas, widths, and the correlation."""
    weights = np.exp((values := log_posterior(*GRID)) - values.max())
    samples = np.array([chain["p--a"], chain["p--b"]])
    exact = np.cov(GRID, aweights=weights)
    sigma = np.sqrt(np.diag(exact))
    offsets = (samples.mean(axis=1) - np.average(GRID, axis=1, weights=weights)) / sigma
    assert np.abs(offsets).max() < shift
    assert np.abs(samples.std(axis=1) / sigma - 1).max() < width
    assert abs(np.corrcoef(samples)[0, 1] - exact[0, 1] / sigma.prod()) < 1.5 * width
