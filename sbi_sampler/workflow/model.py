"""A trained model: everything that a likelihood needs, as data that can be saved."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.analysis.evidence import Evidence
from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.target import Target
from sbi_sampler.estimators.density import DrawsDirectly, Likelihood
from sbi_sampler.estimators.success import Success
from sbi_sampler.sampling.quick import quick_draws
from sbi_sampler.simulation.noise import require_finite
from sbi_sampler.workflow.corrections import Correction
from sbi_sampler.workflow.settings import Settings


@dataclass(frozen=True)
class Origin:
    """The run behind a model.

    `simulated` holds points that it learned from, and `exact` the pipeline's own log-likelihood at
    each, if that describes the noise. `is_portable` says that only the likelihood's summaries
    depend on the `observation`. `other_terms` and `mismatch` are each point's, as in `Outcome`, and
    `log_determinant` is that of the declared covariance.
    """

    method: str = ""
    mode: str = ""
    observation: Array = field(default_factory=lambda: np.empty(0))
    simulated: Array = field(default_factory=lambda: np.empty((0, 0)))
    exact: Array | None = None
    is_portable: bool = True
    is_trusted: bool = True
    store_id: str = ""
    other_terms: Array = field(default_factory=lambda: np.empty(0))
    mismatch: Array = field(default_factory=lambda: np.empty(0))
    log_determinant: float | None = None


@dataclass(frozen=True)
class Model:
    """`whole` is a model of the whole noise-free vector, if the evidence came from one."""

    prior: Prior
    likelihood: Likelihood
    correction: Correction
    success: Success | None
    origin: Origin = field(default_factory=Origin)
    evidence: Evidence | None = None
    whole: Model | None = None

    def of_data(self, theta: Tensor) -> Tensor:
        """The log-likelihood if the pipeline never failed."""
        return self.likelihood(theta) + self.correction(self.prior, theta)

    def log_success(self, theta: Tensor) -> Tensor:
        if self.success is None:
            return namespace_of(theta).zeros_like(theta[:, 0])
        return self.success(self.prior.standardise(theta))

    def log_likelihood(self, theta: Tensor) -> Tensor:
        return self.of_data(theta) + self.log_success(theta)

    @property
    def target(self) -> Target:
        return Target(self.prior, self.log_likelihood, traceable=True)

    def at(self, observation: Any) -> Model:
        """This model for another observation. Its log-likelihood is right up to a constant."""
        observation, size = np.asarray(observation, float).ravel(), len(self.origin.observation)
        if len(observation) != size:
            raise SbiError(f"The observation has {len(observation)} points; the model has {size}.")
        require_finite(observation, "The observation")
        if not self.origin.is_portable:
            raise SbiError(
                "The pipeline's likelihood is not a Gaussian with a fixed covariance, so this "
                "model holds only for its own observation."
            )
        likelihood = self.likelihood.at(observation)
        origin = replace(self.origin, observation=observation, exact=None)
        return replace(self, likelihood=likelihood, origin=origin, evidence=None, whole=None)

    def sample(self, observation: Any = None, size: int = 1000, *, seed: int = 0) -> Array:
        """Posterior rows for the run's own observation or, if it was amortised, for any."""
        settings = Settings(samples=size, seed=seed)
        if observation is not None and self.origin.mode != "amortised":
            raise SbiError(
                "This model was trained for its own observation. For others, train with "
                "mode = amortised, or analyse the stored simulations with `cosmosis-sbi infer`."
            )
        model = self if observation is None else self.at(observation)
        rng, density = generator(settings.seed, "amortised"), self.likelihood.density
        if isinstance(density, DrawsDirectly) and not (self.success or self.correction.process):
            rows = density.draw(model.likelihood.observed, settings.samples, rng)
            if rows is not None:
                return rows
        return quick_draws(model.target, settings.samples, rng)

    def save(self, path: Path | str) -> None:
        from sbi_sampler.workflow.model_file import MODEL_FILE  # which lists this class

        MODEL_FILE.write(Path(path), self)
