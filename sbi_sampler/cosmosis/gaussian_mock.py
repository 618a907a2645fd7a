"""Gaussian draws about a theory vector, and the mock observation."""

import functools
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.runtime.config import Inifile
from cosmosis.runtime.parameter import Parameter

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.storage.matrix_file import read_matrix
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.gaussian_like import NamedVectors, required_key
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline, read_prepared
from sbi_sampler.simulation.noise import GaussianNoise, require_finite


class GaussianMock:
    def __init__(self, options: DataBlock) -> None:
        self._options = chosen = read_options(
            options,
            name="xipm",
            theory="",
            covariance="",
            seed=0,
            truth="",
            observation_noise=False,
            observation_seed=0,
            observation_file="",
        )
        if min(chosen["seed"], chosen["observation_seed"]) < 0:
            raise SbiError("The mock's `seed` and `observation_seed` cannot be negative.")
        self._latest_point = -1, 0
        self._vectors, self._place = NamedVectors(chosen["name"]), PlaceInPipeline()
        self._theory = running.parse_key(chosen["theory"], "theory") if chosen["theory"] else None
        self._covariance = read_matrix(Path(chosen["covariance"])) if chosen["covariance"] else None
        if self._covariance is not None:
            GaussianNoise(self._covariance, name=chosen["covariance"])  # refuse a bad one at once
        self.makes_observation = bool(chosen["truth"])
        self._truth = self._read_truth(chosen["truth"]) if self.makes_observation else {}
        if chosen["observation_noise"] and not self.makes_observation:
            raise SbiError(f"[{self._place.name}] observation_noise = T needs a `truth` file.")
        self.file = Path(chosen["observation_file"] or self._place.default_file())
        self._has_observation = self.makes_observation or bool(chosen["observation_file"])
        self.output_options = ("observation_file",) if self.makes_observation else ()

    def execute(self, block: DataBlock) -> None:
        observation = self.observation if self._has_observation else None
        theory = self._expose(block)
        noise, rng = self._vectors.noise(block, len(theory)), self._generator(block, theory)
        block[self._vectors.key("simulation")] = noise.draw(theory, 1, rng)[0]
        if observation is not None:
            block[self._vectors.key("data")] = observation["data"]
            if block.has_value(*running.like_key(self._vectors.name)):
                # It was of the data that the mock replaces.
                norm = block.get_double(*self._vectors.key("norm"), default=0.0)
                self._vectors.write_likelihood(block, norm)

    @functools.cached_property
    def observation(self) -> dict[str, Array]:
        """`data`, and the true `values` of the parameters and derived parameters in `names`."""
        if not self.makes_observation:
            if "data" not in (arrays := read_prepared(self._place.home / self.file)):
                raise SbiError(f"{self.file} does not hold a mock observation.")
            return arrays
        extra = {"the truth": self.true_values(), "extra_output": self._place.pipeline.extra_saves}
        return self._place.prepared(self.file, self._make_observation, extra)

    def forget_observation(self) -> None:
        """It is made again when it is next needed."""
        vars(self).pop("observation", None)
        (self._place.home / self.file).unlink(missing_ok=True)

    def truth(self) -> dict[str, float]:
        """The chain's columns at the point that the observation was made from."""
        pairs = zip(self.observation["names"], self.observation["values"], strict=True)
        return {str(name): float(value) for name, value in pairs if np.isfinite(value)}

    def true_values(self) -> dict[running.Key, float]:
        """A parameter that the truth file leaves out takes its start value."""
        varied = self._place.pipeline.varied_params
        return {(p.section, p.name): float(p.start) for p in varied} | self._truth

    def _make_observation(self) -> dict[str, Any]:
        pipeline, seed = self._place.pipeline, self._options["observation_seed"]
        block, truth = DataBlock(), self.true_values()
        for parameter in pipeline.parameters:
            key = parameter.section, parameter.name
            value = truth.get(key, parameter.start)
            # A fixed whole number stays one, for modules that read it as such.
            is_unchanged = parameter.is_fixed() and value == parameter.start
            block[key] = parameter.start if is_unchanged else value
        running.reseed(block, seed, pipeline.modules)
        values = [block[p.section, p.name] for p in pipeline.varied_params]
        try:
            data = self._expose(running.run_all(self._place.earlier_modules, block))
        except running.ModuleFailure as failure:
            raise SbiError(f"Cannot make the mock observation: {failure}") from None
        require_finite(data, "The theory at the mock's truth")
        if self._options["observation_noise"]:
            rng = generator(seed, "observation", self._vectors.name)
            data = self._vectors.noise(block, len(data)).draw(data, 1, rng)[0]
        return {
            "data": data,
            "names": [name.lower() for name in pipeline.output_names()],
            "values": np.r_[values, running.extra_outputs(pipeline, block)],
        }

    def _generator(self, block: DataBlock, theory: Array) -> np.random.Generator:
        name, seed = self._vectors.name, self._options["seed"]
        if block.has_value(*running.SEED_KEY):
            return generator(block[running.SEED_KEY], name, seed)
        # Other samplers' forked workers share a random state, but not a point.
        point, (previous, repeats) = zlib.crc32(theory.tobytes()), self._latest_point
        self._latest_point = point, (repeats + 1) * (point == previous)
        return generator(seed, name, *self._latest_point)

    def _expose(self, block: DataBlock) -> Array:
        """Put the theory and the covariance under their usual keys."""
        if self._theory and self._theory != self._vectors.key("theory"):
            theory = running.read_vector(block, [required_key(block, self._theory)])
            block[self._vectors.key("theory")] = theory
        if self._covariance is not None:
            block[self._vectors.key("covariance")] = np.atleast_2d(self._covariance)
        return self._vectors.vector(block, "theory")

    def _read_truth(self, path: str) -> dict[running.Key, float]:
        if not Path(path).is_file():
            raise SbiError(f"[{self._place.name}] truth: {path} does not exist.")
        known = {str(p).lower(): (p.section, p.name) for p in self._place.pipeline.parameters}
        truth = {}
        for parameter in Parameter.load_parameters(Inifile(path)):
            name = str(parameter).lower()
            require_known(name, known, f"in the values file, but {path} gives it")
            truth[known[name]] = float(parameter.start)
        return truth


def mocks_in(pipeline: Any) -> list[GaussianMock]:
    states = map(running.state_of, pipeline.modules)
    return [
        state for state in states if isinstance(state, GaussianMock) and state.makes_observation
    ]
