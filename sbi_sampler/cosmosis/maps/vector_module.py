"""The `map_vector` module: the statistics as one simulated vector, beside the observed one."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import run_folder_of
from sbi_sampler.core.seeds import digest
from sbi_sampler.core.storage import matrix_file
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.gaussian_like import NamedVectors, required_key
from sbi_sampler.cosmosis.maps.options import read_map_options
from sbi_sampler.cosmosis.maps.shear_module import earlier_maps
from sbi_sampler.cosmosis.maps.statistic_module import EXPECTATIONS, STATISTICS, StatisticModule
from sbi_sampler.cosmosis.mock_observation import MockObservation
from sbi_sampler.cosmosis.pipeline.fingerprint import fingerprint
from sbi_sampler.cosmosis.pipeline.prepared import read_prepared
from sbi_sampler.maps import kids_files
from sbi_sampler.maps.pseudo_cl import PseudoCl
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.view import image_arrays, view_file
from sbi_sampler.runs.fingerprint import Fingerprint, changes
from sbi_sampler.simulation.noise import require_finite
from sbi_sampler.theory.surveys import KIDS_1000


class VectorModule(MockObservation):
    def __init__(self, options: DataBlock) -> None:
        chosen = read_map_options(
            options,
            statistics=str,
            name="maps",
            data="",
            truth="",
            observation_seed=0,
            observation_file="",
        )
        super().__init__(chosen["truth"], chosen["observation_file"], chosen["observation_seed"])
        self._label = f"[{self._place.name}]"
        if bool(chosen["data"]) == self.makes_observation:
            raise SbiError(f"{self._label} needs exactly one of `data` and `truth`.")
        if chosen["observation_seed"] < 0:
            raise SbiError(f"{self._label} observation_seed cannot be negative.")
        self._names = chosen["statistics"].lower().split()
        if not self._names or len({*self._names}) < len(self._names):
            raise SbiError(f"{self._label} statistics must name one or more, each once.")
        self.source, self._data = earlier_maps(), chosen["data"]
        self._measuring = self._place.earlier_modules[self.source.index + 1 :]
        self._vectors, self._has_view = NamedVectors(chosen["name"]), False
        if self._data == KIDS_1000:
            self._require_kids_estimator()

    def execute(self, block: DataBlock) -> None:
        statistics = self._statistics(block)
        simulation, observed = np.concatenate(statistics), self._observed
        if len(observed["data"]) != len(simulation):
            raise SbiError(
                f"{self._data} has {len(observed['data'])} points, but the statistics have "
                f"{len(simulation)}."
            )
        block[self._vectors.key("simulation")] = simulation
        block[self._vectors.key("data")] = observed["data"]
        expectations = [(EXPECTATIONS, name) for name in self._names]
        if all(block.has_value(*key) for key in expectations):
            block[self._vectors.key("theory")] = running.read_vector(block, expectations)
        if not self._has_view:
            self._save_view(block)

    def measure(self, maps: ShearMaps) -> dict[str, Any]:
        """The arrays of an observation, from the modules that measure the simulated maps."""
        block = running.starting_block(self._place.pipeline, self._place.pipeline.start_vector(), 0)
        self.source.write(block, maps, is_simulated=False)
        try:
            return self._observe(running.run_all(self._measuring, block))
        except running.ModuleFailure as failure:
            raise SbiError(f"Cannot measure the maps: {failure}.") from None

    def _observe(self, block: DataBlock) -> dict[str, Any]:
        data = np.concatenate(self._statistics(block))
        require_finite(data, "The observation")
        images = image_arrays(self.source.read(block))
        return {"data": data, "estimator": json.dumps(self._estimator()), **images}

    def _statistics(self, block: DataBlock) -> list[Array]:
        keys = [required_key(block, (STATISTICS, name)) for name in self._names]
        return [running.read_vector(block, [key]) for key in keys]

    @cached_property
    def _observed(self) -> dict[str, Array]:
        """Not read at set-up, since `cosmosis-sbi measure` sets the pipeline up to write it."""
        if self.makes_observation:
            return self.observation
        if self._data == KIDS_1000:
            return {"data": kids_files.measured_band_powers().ravel()}
        path = self._place.home / Path(self._data).expanduser()
        if not path.exists():
            raise SbiError(f"{self._data} does not exist. Write it with `cosmosis-sbi measure`.")
        if path.suffix.lower() != ".npz":
            return {"data": matrix_file.read_vector(path)}
        arrays = read_prepared(path)
        if changed := changes(json.loads(str(arrays.get("estimator", "{}"))), self._estimator()):
            raise SbiError(
                f"{self._data} was measured in another way, as this differs: {', '.join(changed)}. "
                "Run `cosmosis-sbi measure` again."
            )
        return arrays

    def _estimator(self) -> Fingerprint:
        """All that the same catalogue's vector depends on."""
        survey = self.source.survey
        squares = survey.geometry.domain_mean(survey.weights**2)
        numbers = [survey.geometry.pixel_area, *squares, *survey.noise_power]
        labels = fingerprint(self._place.pipeline, self._measuring, {})
        return {k: v for k, v in labels.items() if not k.startswith("the fixed value")} | {
            "the survey": digest([f"{number:.4g}" for number in numbers]),
            f"{self._label} statistics": digest(self._names),
        }

    def _save_view(self, block: DataBlock) -> None:
        """For the report. An observation without a map is shown beside a simulated one."""
        self._has_view = True
        chain = self._place.pipeline.options.get("output", "filename", fallback=None)

        def make() -> dict[str, Any]:
            observed = self._observed
            is_observed = "image_bounds" in observed
            images = observed if is_observed else image_arrays(self.source.read(block))
            return {name: v for name, v in images.items() if name.startswith("image_")} | {
                "data": observed["data"],
                "is_observed": is_observed,
                "statistics": self._names,
                "sizes": [len(values) for values in self._statistics(block)],
            }

        if chain:
            extra = {"the observation": self._observed["data"]}
            self._place.prepared(view_file(run_folder_of(chain)), make, extra)

    def _require_kids_estimator(self) -> None:
        states = map(running.state_of, self._measuring)
        found = [
            s.statistic
            for s in states
            if isinstance(s, StatisticModule) and [s.name] == self._names
        ]
        low, high, count = kids_files.BANDS
        wanted = (5, low, high, count, ("EE",), True)
        if not (found and isinstance(found[0], PseudoCl) and found[0].definition == wanted):
            raise SbiError(
                f"{self._label} data = {KIDS_1000} needs five bins and one statistic: pseudo_cl "
                f"with multipoles = {low:g} {high:g}, bands = {count}, modes = EE and decouple = T."
            )
