"""A Gaussian likelihood of any vectors in the block."""

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array, same
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.cosmosis.running import like_key, read_vector, vector_key
from sbi_sampler.runs.layout import Key
from sbi_sampler.simulation.noise import GaussianNoise, require_finite


class NamedVectors:
    """The keys data_vector/<name>_*."""

    def __init__(self, name: str) -> None:
        self.name = name.lower()
        self._noise: GaussianNoise | None = None

    def key(self, role: str) -> Key:
        return vector_key(self.name, role)

    def vector(self, block: DataBlock, role: str) -> Array:
        return read_vector(block, [required_key(block, self.key(role))])

    def noise(self, block: DataBlock, size: int) -> GaussianNoise:
        covariance = np.atleast_2d(block[required_key(block, self.key("covariance"))])
        if self._noise is None or not np.array_equal(covariance, self._noise.covariance):
            self._noise = GaussianNoise(covariance, size, self.name)
        return self._noise

    def write_likelihood(self, block: DataBlock, norm: float) -> None:
        theory, data = self.vector(block, "theory"), self.vector(block, "data")
        if len(theory) != len(data):
            raise SbiError(
                f"{self.name} has {len(theory)} theory points and {len(data)} data points."
            )
        require_finite(data, f"The observation {self.name}")
        chi2 = float(self.noise(block, len(data)).chi2(theory - data))
        block[self.key("chi2")], block[self.key("norm")] = chi2, norm
        block[like_key(self.name)] = norm - chi2 / 2


class GaussianLike:
    def __init__(self, options: DataBlock) -> None:
        chosen = read_options(options, name="xipm", include_norm=False)
        self.vectors, self._includes_norm = NamedVectors(chosen["name"]), chosen["include_norm"]
        self._first_noise: GaussianNoise | None = None

    def execute(self, block: DataBlock) -> None:
        noise = self.vectors.noise(block, len(self.vectors.vector(block, "data")))
        first = self._first_noise = self._first_noise or noise
        if not (self._includes_norm or noise is first or same(noise.covariance, first.covariance)):
            raise SbiError(
                f"The covariance of {self.vectors.name} varies with the parameters, so its "
                "likelihood module needs include_norm = T."
            )
        norm = -noise.log_determinant / 2 if self._includes_norm else 0.0
        self.vectors.write_likelihood(block, norm)


def required_key(block: DataBlock, key: Key) -> Key:
    if not block.has_value(*key):
        raise SbiError(f"No earlier module writes {'/'.join(key)}.")
    return key
