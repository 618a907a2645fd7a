"""Ties HMCode's eta to its amplitude A, for CSL's CAMB module, which needs both."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.theory.matter_power import hmcode_eta


def setup(options: DataBlock) -> str:
    others = read_options(options, other_parameters="")["other_parameters"]
    blocks.check_parameters(blocks.HALO, ["a"], (), others)
    return blocks.HALO


def execute(block: DataBlock, section: str) -> int:
    block[section, "eta"] = hmcode_eta(block[section, "a"])
    return 0
