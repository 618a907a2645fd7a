"""Shear power spectra: Limber, NLA alignments and multiplicative bias."""

from dataclasses import dataclass

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.cosmosis.shear_blocks import COSMOLOGY
from sbi_sampler.theory.alignments import Alignments
from sbi_sampler.theory.limber import MULTIPOLES, shear_spectra, with_multiplicative_bias

ALIGNMENTS = ("intrinsic_alignment_parameters", ("a",), ("alpha", "z0"))
CALIBRATION = "shear_calibration_parameters"


@dataclass(frozen=True)
class Config:
    sample: str
    multiplicative_bias: bool


def setup(options: DataBlock) -> Config:
    chosen = read_options(options, sample="source", multiplicative_bias=True, other_parameters="")
    others = chosen.pop("other_parameters")
    config = Config(**chosen)
    blocks.check_flat_prior()
    blocks.check_parameters(*ALIGNMENTS, others)
    names = []
    if config.multiplicative_bias and blocks.values_in(CALIBRATION):
        names = blocks.per_bin_names(CALIBRATION, "m", config.sample)
    blocks.check_parameters(CALIBRATION, names, (), others)
    return config


def execute(block: DataBlock, config: Config) -> int:
    blocks.check_flat(block)
    spectra = shear_spectra(
        MULTIPOLES,
        blocks.read_sources(block, config.sample),
        block["distances", "z"],
        block["distances", "d_m"] * block[COSMOLOGY, "h0"],
        blocks.read_power(block, "matter_power_lin"),
        blocks.read_power(block, "matter_power_nl"),
        block[COSMOLOGY, "omega_m"],
        Alignments(**blocks.read_numbers(block, *ALIGNMENTS)),
    )
    if config.multiplicative_bias and block.has_section(CALIBRATION):
        m = blocks.read_per_bin(block, CALIBRATION, "m", len(spectra))
        spectra = with_multiplicative_bias(spectra, m)
    blocks.write_pairs(block, "shear_cl", "ell", MULTIPOLES, spectra, config.sample)
    return 0
