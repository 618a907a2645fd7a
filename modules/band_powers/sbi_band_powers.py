"""E-mode band powers as KiDS measures them, and their theory vector, covariance and data."""

from dataclasses import dataclass, fields

from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.theory import surveys
from sbi_sampler.theory.statistics.band_powers import BandPowers
from sbi_sampler.theory.twopoint_layout import Measurement

CUT = "ell_range"


@dataclass(frozen=True)
class Config:
    powers: BandPowers
    points: tuple[Measurement, Array] | None  # with the band of each
    name: str
    sections: tuple[str, str]  # to read and to write


def setup(options: DataBlock) -> Config:
    required = {field.name: field.type for field in fields(BandPowers)}
    chosen, cuts = blocks.read_options_and_cuts(
        options,
        CUT,
        **required,
        data_file="",
        data_set="PeeE",
        name="band_powers",
        input_section_name="shear_cl",
        output_section_name="bandpower_shear_e",
    )
    powers = BandPowers(**{name: chosen[name] for name in required})
    points = None
    if source := chosen["data_file"]:
        surveys.check_measured_with(source, chosen)
        whole = surveys.load_band_powers(source, chosen["data_set"])
        measurement = blocks.usable_points(whole, CUT, cuts, source)
        points = measurement, powers.bands_of(measurement.layout.angle)
    sections = chosen["input_section_name"], chosen["output_section_name"]
    return Config(powers, points, chosen["name"], sections)


def execute(block: DataBlock, config: Config) -> int:
    powers = config.powers
    values = blocks.transform_spectra(block, config.sections, powers, "ell", powers.centres)
    edges = {"l_min_vec": powers.edges[:-1], "l_max_vec": powers.edges[1:]}
    blocks.write_values(block, config.sections[1], edges)
    if config.points is None:
        return 0
    measurement, bands = config.points
    theory = blocks.of_each_point(measurement, values, bands)
    return blocks.write_vector(block, config.name, measurement, theory)
