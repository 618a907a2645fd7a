"""The E modes of COSEBIs, and their theory vector, covariance and data."""

from dataclasses import dataclass

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.theory import surveys
from sbi_sampler.theory.statistics.cosebis import Cosebis
from sbi_sampler.theory.twopoint_layout import Measurement, keep_points

CUT = "mode_range"


@dataclass(frozen=True)
class Config:
    cosebis: Cosebis
    measurement: Measurement | None
    name: str
    sections: tuple[str, str]  # to read and to write


def setup(options: DataBlock) -> Config:
    chosen, cuts = blocks.read_options_and_cuts(
        options,
        CUT,
        theta_min=float,
        theta_max=float,
        n_max=5,
        data_file="",
        data_set="En",
        name="cosebis",
        input_section_name="shear_cl",
        output_section_name="cosebis",
    )
    cosebis = Cosebis(chosen["theta_min"], chosen["theta_max"], chosen["n_max"])
    measurement = None
    if source := chosen["data_file"]:
        surveys.check_measured_with(source, chosen)
        whole = surveys.load_cosebis(source, chosen["data_set"])
        modes = whole.layout.angle
        if (modes % 1).any() or cosebis.n_max not in modes:
            raise SbiError(
                f"n_max = {cosebis.n_max} needs modes that are numbered 1 to {cosebis.n_max}, but "
                f"those of {source} run from {modes.min():g} to {modes.max():g}."
            )
        wanted = keep_points(whole, modes <= cosebis.n_max)
        measurement = blocks.usable_points(wanted, CUT, cuts, source)
    sections = chosen["input_section_name"], chosen["output_section_name"]
    return Config(cosebis, measurement, chosen["name"], sections)


def execute(block: DataBlock, config: Config) -> int:
    cosebis, measurement = config.cosebis, config.measurement
    modes = np.arange(1, cosebis.n_max + 1)
    values = blocks.transform_spectra(block, config.sections, cosebis, "n", modes)
    if measurement is None:
        return 0
    theory = blocks.of_each_point(measurement, values, measurement.layout.angle.astype(int) - 1)
    return blocks.write_vector(block, config.name, measurement, theory)
