"""Gaussian draws about a theory vector, and the mock observation."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.storage.matrix_file import read_matrix
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.gaussian_like import NamedVectors, required_key
from sbi_sampler.cosmosis.mock_observation import MockObservation
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.simulation.noise import GaussianNoise, require_finite


class GaussianMock(MockObservation):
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
        super().__init__(chosen["truth"], chosen["observation_file"], chosen["observation_seed"])
        self._vectors = NamedVectors(chosen["name"])
        self._theory = running.parse_key(chosen["theory"], "theory") if chosen["theory"] else None
        self._covariance = read_matrix(Path(chosen["covariance"])) if chosen["covariance"] else None
        if self._covariance is not None:
            GaussianNoise(self._covariance, name=chosen["covariance"])  # refuse a bad one at once
        if chosen["observation_noise"] and not self.makes_observation:
            raise SbiError(f"[{self._place.name}] observation_noise = T needs a `truth` file.")
        self._has_observation = self.makes_observation or bool(chosen["observation_file"])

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

    def _observe(self, block: DataBlock) -> dict[str, Any]:
        data = self._expose(block)
        require_finite(data, "The theory at the mock's truth")
        if self._options["observation_noise"]:
            rng = generator(self._observation_seed, "observation", self._vectors.name)
            data = self._vectors.noise(block, len(data)).draw(data, 1, rng)[0]
        return {"data": data}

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


def mocks_in(pipeline: Any) -> list[MockObservation]:
    states = map(running.state_of, pipeline.modules)
    return [
        state for state in states if isinstance(state, MockObservation) and state.makes_observation
    ]
