"""The shear correlation functions, from the shear power spectra."""

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.theory.correlation_functions import ANGLES, correlation_functions


def setup(options: DataBlock) -> str:
    return read_options(options, input_section_name="shear_cl")["input_section_name"]


def execute(block: DataBlock, input_section: str) -> int:
    xi = correlation_functions(*blocks.read_pairs(block, input_section, "ell"))
    sample = block.get_string(input_section, "sample_a", default="")
    for section, values in zip(blocks.XI_SECTIONS, xi, strict=True):
        blocks.write_pairs(block, section, "theta", ANGLES, values, sample)
    return 0
