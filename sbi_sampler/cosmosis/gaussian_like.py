"""A Gaussian likelihood of any vectors in the block."""

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.running import DATA_SECTION, Key, read_vector
from sbi_sampler.simulation.noise import GaussianNoise


class NamedVectors:
    """The keys data_vector/<name>_*."""

    def __init__(self, name: str) -> None:
        self.name = name.lower()
        self._noise: GaussianNoise | None = None

    def key(self, role: str) -> Key:
        return DATA_SECTION, f"{self.name}_{role}"

    def vector(self, block: DataBlock, role: str) -> Array:
        return read_vector(block, [required_key(block, self.key(role))])

    def noise(self, block: DataBlock, size: int) -> GaussianNoise:
        covariance = np.atleast_2d(block[required_key(block, self.key("covariance"))])
        if self._noise is None or not np.array_equal(covariance, self._noise.covariance):
            self._noise = GaussianNoise(covariance, size, self.name)
        return self._noise

    def write_likelihood(self, block: DataBlock) -> None:
        theory, data = self.vector(block, "theory"), self.vector(block, "data")
        if len(theory) != len(data):
            raise SbiError(
                f"{self.name} has {len(theory)} theory points and {len(data)} data points."
            )
        chi2 = float(self.noise(block, len(data)).chi2(theory - data))
        block[self.key("chi2")] = chi2
        block["likelihoods", f"{self.name}_like"] = -chi2 / 2


def required_key(block: DataBlock, key: Key) -> Key:
    if not block.has_value(*key):
        raise SbiError(f"No earlier module writes {'/'.join(key)}.")
    return key
