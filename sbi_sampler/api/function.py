"""A Python function as a simulator, and the store that describes its problem."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array, unmasked
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.prior_records import prior_to_record
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import digest, seed_global_state
from sbi_sampler.core.settings import Settings
from sbi_sampler.runs.layout import Agreement, Layout, Part
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.records import Outcome, Request
from sbi_sampler.simulation.store import Store

type SimulatorFunction = Callable[[Array, np.random.Generator], Any]

_NAME = "simulator"


@dataclass(frozen=True)
class Vectors:
    """They have `size` points. With a `gaussian` they are noise-free, and it gives the `draws`.

    With no points, the function gives ln L.
    """

    size: int
    gaussian: GaussianNoise | None
    draws: int

    def outcome(self, vector: Any, rng: np.random.Generator) -> Outcome:
        vector, noise = unmasked(vector).ravel(), self.gaussian
        if not self.size:
            if len(vector) != 1:
                raise SbiError(f"With no observation, ln L must be one number, not {len(vector)}.")
            return Outcome(np.empty(0), other_terms=float(vector[0])).checked()
        if len(vector) != self.size:
            if np.isnan(vector).all() and len(vector):
                return Outcome(failure="the data vector is not finite")
            raise SbiError(
                f"A simulation has {len(vector)} points, but the observation has {self.size}."
            )
        if noise is None:
            return Outcome(draws=vector[None]).checked()
        draws = noise.draw(vector, self.draws, rng) if self.draws else None
        normalisation = -(noise.log_determinant + self.size * np.log(2 * np.pi)) / 2
        return Outcome(vector, draws, mismatch=normalisation).checked()

    def empty_store(self, prior: Prior, observation: Array, settings: Settings) -> Store:
        """With the manifest of a pipeline that has one module and one data set."""
        arrays, keys = {"observation": observation}, ((_NAME, "vector"),)
        part, agreement = Part(_NAME, self.size, 0, simulation=keys, simulated_by=0), None
        if self.gaussian:
            arrays["covariance_0"] = self.gaussian.covariance
            part = Part(_NAME, self.size, 0, theory=keys)
            agreement = asdict(Agreement(0, 0.0, is_constant=True, covariance_varies=False))
        layout = Layout((part,), (), draws=self.draws) if self.size else Layout((), (_NAME,))
        record = prior_to_record(prior)
        labels = {
            "the prior": record,
            **{f"the {name.removesuffix('_0')}": array.tobytes() for name, array in arrays.items()},
            **settings.deciding_simulations(),
        }
        manifest = {
            "prior": record,
            "modules": [_NAME],
            "derived": [],
            "layout": layout.to_json(),
            "agreements": [agreement] * len(layout.parts),
            "other_evaluations": 0,
            "truth": {},
            "fingerprint": {label: digest(value) for label, value in labels.items()},
        }
        return Store.create(None, manifest, arrays)


@dataclass(frozen=True)
class FunctionSimulator:
    vectors: Vectors
    function: SimulatorFunction

    def __call__(self, request: Request) -> Outcome:
        started, rng = time.perf_counter(), np.random.default_rng(request.seed)
        seed_global_state(request.seed)
        outcome = self.vectors.outcome(self.function(request.theta.copy(), rng), rng)
        return replace(outcome, seconds=time.perf_counter() - started)
