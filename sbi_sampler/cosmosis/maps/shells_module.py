"""The `matter_shells` module: all that a realisation needs of the cosmology."""

from dataclasses import fields

from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.gaussian_like import required_key
from sbi_sampler.cosmosis.maps.options import read_map_options
from sbi_sampler.cosmosis.shear_blocks import COSMOLOGY
from sbi_sampler.maps.shells import KIDS_EDGES, Shells, checked_edges, matter_shells
from sbi_sampler.theory.alignments import Alignments

SECTION = "matter_shells"

_ALIGNMENTS = ("intrinsic_alignment_parameters", ("a",), ("alpha", "z0"))


class ShellsModule:
    def __init__(self, options: DataBlock) -> None:
        chosen = read_map_options(
            options, sample="source", edges=list(KIDS_EDGES), other_parameters=""
        )
        self.sample, self._edges = chosen["sample"], checked_edges(chosen["edges"])
        blocks.check_flat_prior()
        blocks.check_parameters(*_ALIGNMENTS, chosen["other_parameters"])

    def execute(self, block: DataBlock) -> None:
        blocks.check_flat(block)
        shells = matter_shells(
            blocks.read_sources(block, self.sample),
            block["distances", "z"],
            block["distances", "d_m"] * block[COSMOLOGY, "h0"],
            blocks.read_power(block, "matter_power_lin"),
            blocks.read_power(block, "matter_power_nl"),
            block[COSMOLOGY, "omega_m"],
            Alignments(**blocks.read_numbers(block, *_ALIGNMENTS)),
            self._edges,
        )
        blocks.write_values(block, SECTION, {k: v.copy() for k, v in vars(shells).items()})


def read_shells(block: DataBlock) -> Shells:
    return Shells(*(block[required_key(block, (SECTION, item.name))] for item in fields(Shells)))
