"""Distances and matter power spectra from CAMB with HMCode."""

from dataclasses import asdict, dataclass

from cosmosis.datablock import DataBlock
from cosmosis.runtime import logs

from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.module_options import read_options
from sbi_sampler.cosmosis.shear_blocks import COSMOLOGY, HALO
from sbi_sampler.theory.matter_power import (
    CambFailure,
    CambSettings,
    Cosmology,
    HaloModel,
    MatterPower,
    matter_power,
)

REQUIRED = ("ombh2", "omch2", "h0", "n_s")
OPTIONAL = ("mnu", "num_massive_neutrinos", "nnu", "w", "wa")
AMPLITUDES = ("sigma_8", "sigma_8_input", "s_8", "s_8_input", "a_s")
# The required and the optional parameters of each HMCode version.
FEEDBACK = {
    "mead": (["a"], ["eta"]),
    "mead2015": (["a"], ["eta"]),
    "mead2016": (["a"], ["eta"]),
    "mead2020": ([], []),
    "mead2020_feedback": (["logt_agn"], []),
}


@dataclass(frozen=True)
class Config:
    settings: CambSettings
    version: str
    amplitudes: tuple[str, ...]  # the names to look for, in order


def setup(options: DataBlock) -> Config:
    chosen = read_options(
        options, halofit_version=HaloModel.version, other_parameters="", **asdict(CambSettings())
    )
    version, others = chosen.pop("halofit_version"), chosen.pop("other_parameters")
    if version not in FEEDBACK:
        raise SbiError(f"halofit_version must be one of {', '.join(FEEDBACK)}, not {version}.")
    blocks.check_flat_prior()
    blocks.check_parameters(COSMOLOGY, REQUIRED, (*AMPLITUDES, *OPTIONAL, "omega_k"), others)
    blocks.check_parameters(HALO, *FEEDBACK[version], others)
    given = tuple(name for name in AMPLITUDES if name in blocks.values_in(COSMOLOGY))
    if len(given) > 1 or (not given and blocks.follows_only_our_modules()):
        raise _amplitude_error(given)
    return Config(CambSettings(**chosen), version, given or AMPLITUDES)


def execute(block: DataBlock, config: Config) -> int:
    blocks.check_flat(block)
    amplitudes = blocks.read_numbers(block, COSMOLOGY, (), config.amplitudes)
    if not amplitudes:
        raise _amplitude_error(())
    name, amplitude = next(iter(amplitudes.items()))
    cosmology = Cosmology(
        amplitude=amplitude,
        normalisation=name.removesuffix("_input"),
        **blocks.read_numbers(block, COSMOLOGY, REQUIRED, OPTIONAL),
    )
    halo = HaloModel(config.version, **blocks.read_numbers(block, HALO, *FEEDBACK[config.version]))
    try:
        matter = matter_power(cosmology, halo, config.settings)
    except CambFailure as failure:
        logs.warning(f"CAMB failed at this point: {failure}")
        return 1
    derived = {key: value for key, value in matter.derived.items() if key != name}
    blocks.write_values(block, COSMOLOGY, derived)
    _write_spectra_and_distances(block, matter)
    return 0


def _amplitude_error(given: tuple[str, ...]) -> SbiError:
    found = " and ".join(given) or "none"
    return SbiError(f"[{COSMOLOGY}] needs exactly one of sigma_8, s_8 and a_s, but has {found}.")


def _write_spectra_and_distances(block: DataBlock, matter: MatterPower) -> None:
    blocks.write_power(block, "matter_power_lin", matter.linear)
    blocks.write_power(block, "matter_power_nl", matter.nonlinear)
    z, chi = matter.distances.z, matter.distances.comoving
    distances = {"d_c": chi, "d_m": chi, "d_a": chi / (1 + z), "d_l": chi * (1 + z)}
    background = {"nz": len(z), "z": z, "a": 1 / (1 + z), "h": matter.distances.hubble_rate}
    blocks.write_values(block, "distances", distances | background)
