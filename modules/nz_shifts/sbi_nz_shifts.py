"""Shifts of the source redshift distributions, correlated or independent."""

from dataclasses import dataclass

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.theory.redshift_distribution import shifted
from sbi_sampler.theory.surveys import load_shift_covariance

SHIFTS = "nofz_shifts"


@dataclass(frozen=True)
class Config:
    sample: str
    cholesky: Array | None


def setup(options: DataBlock) -> Config:
    chosen = read_options(options, covariance="", sample="source", other_parameters="")
    covariance, sample = chosen["covariance"], chosen["sample"]
    cholesky = np.linalg.cholesky(load_shift_covariance(covariance)) if covariance else None
    names = blocks.per_bin_names(SHIFTS, "uncorr_bias_" if covariance else "bias_", sample)
    blocks.check_parameters(SHIFTS, names, (), chosen["other_parameters"])
    if names:
        _check_size(cholesky, len(names))
    return Config(sample, cholesky)


def execute(block: DataBlock, config: Config) -> int:
    sources = blocks.read_sources(block, config.sample)
    count = len(sources.n)
    if config.cholesky is None:
        shifts = blocks.read_per_bin(block, SHIFTS, "bias_", count)
    else:
        _check_size(config.cholesky, count)
        shifts = config.cholesky @ blocks.read_per_bin(block, SHIFTS, "uncorr_bias_", count)
        names = blocks.numbered("bias_", count)
        blocks.write_values(block, SHIFTS, dict(zip(names, shifts, strict=True)))
    blocks.write_sources(block, config.sample, shifted(sources, shifts))
    return 0


def _check_size(cholesky: Array | None, count: int) -> None:
    if cholesky is not None and len(cholesky) != count:
        raise SbiError(f"The shift covariance is for {len(cholesky)} bins, but there are {count}.")
