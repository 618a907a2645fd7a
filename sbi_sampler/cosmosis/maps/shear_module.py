"""The `shear_maps` module, which draws one realisation, and how later modules read its maps."""

from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.seeds import generator
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis import shear_blocks as blocks
from sbi_sampler.cosmosis.maps.options import read_map_options
from sbi_sampler.cosmosis.maps.shells_module import read_shells
from sbi_sampler.cosmosis.module_options import module_label
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline
from sbi_sampler.maps import kids_files
from sbi_sampler.maps.realisations import MapSimulator, ShearBiases
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Footprint, read_footprint
from sbi_sampler.maps.sky.geometry import Geometry
from sbi_sampler.maps.sky.sphere import SphereGeometry
from sbi_sampler.maps.sky.strips import PADDING
from sbi_sampler.maps.survey import Survey, VariableDepth
from sbi_sampler.theory.surveys import KIDS_1000

SECTION = "shear_maps"

_SHIFT = ("shell_parameters", (), ("shift",))
_CALIBRATION, _ADDITIVE = "shear_calibration_parameters", "additive_bias_parameters"
_BIASES = {"m": (_CALIBRATION, "m"), "c1": (_ADDITIVE, "c1_"), "c2": (_ADDITIVE, "c2_")}


class ShearModule:
    def __init__(self, options: DataBlock) -> None:
        self._place = PlaceInPipeline()
        chosen = read_map_options(
            options,
            footprint=str,
            density=[],
            dispersion=[],
            geometry="flat",
            nside=512,
            padding=PADDING,
            pixel_window=True,
            fields="lognormal",
            m_error=[0],
            depth_density=[0],
            depth_dispersion=[0],
            depth_redshift=[0],
            other_parameters="",
        )
        require_known(chosen["fields"], ("lognormal", "gaussian"), "a kind of fields")
        require_known(chosen["geometry"], ("flat", "sphere"), "a geometry")
        self._is_lognormal, self._m_error = chosen["fields"] == "lognormal", chosen["m_error"]
        _check_parameters(len(chosen["density"]), chosen["other_parameters"])
        self.footprint = _footprint(chosen["footprint"])
        self.survey = Survey(
            _geometry(self.footprint, chosen),
            chosen["density"],
            chosen["dispersion"],
            VariableDepth(*(chosen[f"depth_{name}"] for name in vars(VariableDepth()))),
            pixel_window=chosen["pixel_window"],
        )
        self.survey.per_bin(self._m_error, "m_error")
        self._simulator: MapSimulator | None = None
        self._latest: ShearMaps | None = None
        self._drawn: ShearMaps | None = None
        self._mean_spectra: Array | None = None

    @property
    def index(self) -> int:
        """Its place among the pipeline's modules."""
        return self._place.index

    def execute(self, block: DataBlock) -> None:
        simulator = self._simulator_for(block)
        given = {
            name: blocks.read_per_bin(block, section, prefix, self.survey.bins)
            for name, (section, prefix) in _BIASES.items()
            if block.has_section(section)
        }
        biases = ShearBiases(m_error=self._m_error, **given)
        is_seeded = block.has_value(*running.SEED_KEY)
        rng = generator(block[running.SEED_KEY], SECTION) if is_seeded else np.random.default_rng()
        self._drawn = simulator.draw(rng, biases)
        is_isotropic = "c1" not in given and self.survey.redshift_offsets is None
        self._mean_spectra = simulator.mean_spectra(biases) if is_isotropic else None
        self.write(block, self._drawn, is_simulated=True)

    def write(self, block: DataBlock, maps: ShearMaps, *, is_simulated: bool) -> None:
        self._latest = maps
        values = {"shear": maps.shear.astype(float), "noise_power": maps.noise_power}
        blocks.write_values(block, SECTION, values | {"is_simulated": is_simulated})

    def read(self, block: DataBlock) -> ShearMaps:
        """The maps in the block. Unless a module has changed them, their transforms are shared."""
        shear, noise = block[SECTION, "shear"].astype(np.float32), block[SECTION, "noise_power"]
        latest = self._latest
        if not (latest and _equal([shear, noise], [latest.shear, latest.noise_power])):
            self._latest = latest = ShearMaps(self.survey, shear, noise)
        return latest

    def mean_spectra(self, maps: ShearMaps) -> Array | None:
        """None unless they are known, and `maps` are as they were drawn."""
        return self._mean_spectra if maps is self._drawn else None

    def _simulator_for(self, block: DataBlock) -> MapSimulator:
        """Redraws share it. In the block, its arrays would be copied for each."""
        shells, known = read_shells(block), self._simulator
        shift = blocks.read_numbers(block, *_SHIFT).get("shift", 1) if self._is_lognormal else None
        is_known = known and _equal(vars(shells).values(), vars(known.shells).values())
        if not (known and is_known and known.shift == shift):
            self._simulator = known = MapSimulator(self.survey, shells, shift)
        return known


def earlier_maps() -> ShearModule:
    """The latest `shear_maps` module before the one that is being set up."""
    for state in map(running.state_of, reversed(PlaceInPipeline().earlier_modules)):
        if isinstance(state, ShearModule):
            return state
    raise SbiError(f"{module_label()} must come after the shear_maps module.")


def _check_parameters(bins: int, others: str) -> None:
    if (known := blocks.source_bins()) and bins not in known.values():
        counts = " or ".join(map(str, known.values()))
        raise SbiError(f"{module_label()} density has {bins} values, but there are {counts} bins.")
    blocks.check_parameters(*_SHIFT, others)
    for section in (_CALIBRATION, _ADDITIVE):
        prefixes = [prefix for home, prefix in _BIASES.values() if home == section]
        names = [name for prefix in prefixes for name in blocks.numbered(prefix, bins)]
        blocks.check_parameters(section, names if blocks.values_in(section) else (), (), others)


def _footprint(name: str) -> Footprint:
    return kids_files.kids_tiles() if name == KIDS_1000 else read_footprint(Path(name).expanduser())


def _geometry(footprint: Footprint, chosen: dict[str, Any]) -> Geometry:
    if chosen["geometry"] == "sphere":
        return SphereGeometry(footprint, chosen["nside"])
    if chosen["nside"] < 16:
        raise SbiError(f"{module_label()} nside must be at least 16.")
    pixel_arcmin = 60 * np.degrees(np.sqrt(np.pi / 3)) / chosen["nside"]
    return FlatGeometry.of(footprint, pixel_arcmin, chosen["padding"])


def _equal(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, first, second, strict=True))
