"""The Gaussian likelihood of a theory vector, its data and their covariance."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.gaussian_like import GaussianLike


def setup(options: DataBlock) -> GaussianLike:
    return GaussianLike(options)


def execute(block: DataBlock, likelihood: GaussianLike) -> int:
    likelihood.execute(block)
    return 0
