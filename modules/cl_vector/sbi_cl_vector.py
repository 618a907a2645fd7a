"""The theory vector, covariance and data of the shear power spectra in a SACC file."""

from dataclasses import dataclass

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.theory import surveys
from sbi_sampler.theory.limber import MULTIPOLES
from sbi_sampler.theory.statistics.windowed_spectra import WindowedSpectra
from sbi_sampler.theory.twopoint_layout import Measurement

CUT = "ell_range"


@dataclass(frozen=True)
class Config:
    measurement: Measurement
    windowed: WindowedSpectra
    name: str
    input_section: str


def setup(options: DataBlock) -> Config:
    chosen, cuts = blocks.read_options_and_cuts(
        options, CUT, data_file=str, name="cl", input_section_name="shear_cl"
    )
    source = chosen["data_file"]
    measurement = blocks.usable_points(surveys.load_spectra(source), CUT, cuts, source)
    windowed = WindowedSpectra(measurement.layout)
    if blocks.follows_only_our_modules():
        windowed.weights(MULTIPOLES)  # refuses windows that reach beyond them
    return Config(measurement, windowed, chosen["name"], chosen["input_section_name"])


def execute(block: DataBlock, config: Config) -> int:
    theory = config.windowed(*blocks.read_pairs(block, config.input_section, "ell"))
    return blocks.write_vector(block, config.name, config.measurement, theory)
