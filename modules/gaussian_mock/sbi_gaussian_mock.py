"""Gaussian draws about a theory vector, and the mock observation."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.gaussian_mock import GaussianMock


def setup(options: DataBlock) -> GaussianMock:
    return GaussianMock(options)


def execute(block: DataBlock, mock: GaussianMock) -> int:
    mock.execute(block)
    return 0
