"""The Gaussian likelihood of a theory vector, its data and their covariance."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.gaussian_like import NamedVectors
from sbi_sampler.cosmosis.shear_blocks import read_options


def setup(options: DataBlock) -> NamedVectors:
    return NamedVectors(read_options(options, name="xipm")["name"])


def execute(block: DataBlock, vectors: NamedVectors) -> int:
    vectors.write_likelihood(block)
    return 0
