"""An observation that a module makes by running the modules before it at true values."""

import functools
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.runtime.config import Inifile
from cosmosis.runtime.parameter import Parameter

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.pipeline.prepared import PlaceInPipeline, read_prepared


class MockObservation(ABC):
    """From a module's options `truth`, `observation_file` and `observation_seed`."""

    def __init__(self, truth: str, file: str, seed: int) -> None:
        self._place, self._observation_seed = PlaceInPipeline(), seed
        self.makes_observation = bool(truth)
        self._truth = self._read_truth(truth) if truth else {}
        self.file = Path(file or self._place.default_file())
        self.output_options = ("observation_file",) if truth else ()

    @abstractmethod
    def _observe(self, block: DataBlock) -> dict[str, Any]:
        """`data`, and any other arrays to keep, from the block of the earlier modules."""

    @functools.cached_property
    def observation(self) -> dict[str, Array]:
        """`data`, and the true `values` of the parameters and derived parameters in `names`."""
        if not self.makes_observation:
            if "data" not in (arrays := read_prepared(self._place.home / self.file)):
                raise SbiError(f"{self.file} does not hold a mock observation.")
            return arrays
        extra = {"the truth": self.true_values(), "extra_output": self._place.pipeline.extra_saves}
        return self._place.prepared(self.file, self._make_observation, extra)

    def forget_observation(self) -> None:
        """It is made again when it is next needed."""
        vars(self).pop("observation", None)
        (self._place.home / self.file).unlink(missing_ok=True)

    def truth(self) -> dict[str, float]:
        """The chain's columns at the point that the observation was made from."""
        pairs = zip(self.observation["names"], self.observation["values"], strict=True)
        return {str(name): float(value) for name, value in pairs if np.isfinite(value)}

    def true_values(self) -> dict[running.Key, float]:
        """A parameter that the truth file leaves out takes its start value."""
        varied = self._place.pipeline.varied_params
        return {(p.section, p.name): float(p.start) for p in varied} | self._truth

    def _make_observation(self) -> dict[str, Any]:
        pipeline = self._place.pipeline
        block, truth = DataBlock(), self.true_values()
        for parameter in pipeline.parameters:
            key = parameter.section, parameter.name
            value = truth.get(key, parameter.start)
            # A fixed whole number stays one, for modules that read it as such.
            is_unchanged = parameter.is_fixed() and value == parameter.start
            block[key] = parameter.start if is_unchanged else value
        running.reseed(block, self._observation_seed, pipeline.modules)
        values = [block[p.section, p.name] for p in pipeline.varied_params]
        try:
            running.run_all(self._place.earlier_modules, block)
            arrays = self._observe(block)
        except running.ModuleFailure as failure:
            raise SbiError(f"Cannot make the mock observation: {failure}") from None
        return arrays | {
            "names": [name.lower() for name in pipeline.output_names()],
            "values": np.r_[values, running.extra_outputs(pipeline, block)],
        }

    def _read_truth(self, path: str) -> dict[running.Key, float]:
        if not Path(path).is_file():
            raise SbiError(f"[{self._place.name}] truth: {path} does not exist.")
        known = {str(p).lower(): (p.section, p.name) for p in self._place.pipeline.parameters}
        truth = {}
        for parameter in Parameter.load_parameters(Inifile(path)):
            name = str(parameter).lower()
            require_known(name, known, f"in the values file, but {path} gives it")
            truth[known[name]] = float(parameter.start)
        return truth
