"""The redshift distributions of the source galaxies."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution
from sbi_sampler.theory.surveys import load_redshift_distribution

Config = tuple[str, RedshiftDistribution]


def setup(options: DataBlock) -> Config:
    chosen = read_options(options, nz_file=str, sample="source")
    return chosen["sample"], load_redshift_distribution(chosen["nz_file"], chosen["sample"])


def execute(block: DataBlock, config: Config) -> int:
    blocks.write_sources(block, *config)
    return 0
