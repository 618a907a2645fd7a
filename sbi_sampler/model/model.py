"""A trained model: everything that a likelihood needs, as data that can be saved."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sbi_sampler.core.arrays import Array, Tensor, namespace_of, unmasked
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import named_run_folder, named_store_id
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.core.storage.archive import Archive
from sbi_sampler.core.target import Target
from sbi_sampler.estimators.densities.density import DrawsDirectly, Likelihood
from sbi_sampler.estimators.regression.success import Success
from sbi_sampler.model.kinds import KINDS
from sbi_sampler.model.origin import Origin
from sbi_sampler.model.scalar_terms import Correction
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.sampling.quick import quick_draws
from sbi_sampler.simulation.noise import require_finite

MODEL = "model.npz"


@dataclass(frozen=True)
class Model:
    """A trained likelihood of d parameters, which needs no simulator and no TensorFlow.

    Get one from `load`, or as a posterior's `model`.

    Attributes
    ----------
    prior
        Its names give the order of the columns.
    likelihood
        The learned density of the summaries, at those of the observation.
    correction
        What the pipeline's log-likelihood adds to that, such as terms with no data vector.
    success
        The learned chance that a simulation works, or None if failures are not modelled.
    origin
        The observation, the method and mode, and where the simulations lay.
    evidence
        That of the run's own observation, or None if it is not known.
    whole
        A model of the whole noise-free vector, if the evidence came from one.
    target
        The prior and `log_likelihood`, for a sampler.
    """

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
        """Evaluate the learned likelihood of the observation, without the prior.

        Parameters
        ----------
        theta
            Points of shape (n, d), in the parameters' own units. A float64 TensorFlow tensor
            gives a tensor.

        Returns
        -------
        Array
            Natural logarithms of shape (n,), which include the chance that a simulation works.
            Far from the simulations they are extrapolated.
        """
        return self.of_data(theta) + self.log_success(theta)

    @property
    def target(self) -> Target:
        return Target(self.prior, self.log_likelihood, traceable=True)

    def at(self, observation: Any) -> Model:
        """Make this model for another observation.

        Parameters
        ----------
        observation
            A data vector of shape (n_data,), in the order and units of the run's own.

        Returns
        -------
        Model
            Its log-likelihood is right up to a constant, so it has no evidence.

        Raises
        ------
        SbiError
            If the vector has another length or is not finite, or if the model holds only for its
            own observation.
        """
        observation, size = unmasked(observation).ravel(), len(self.origin.observation)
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
        """Draw from the posterior of the run's own observation or, if it was amortised, of any.

        Parameters
        ----------
        observation
            A data vector of shape (n_data,), in the order and units of the run's own, which is
            the default.
        size
            How many rows to draw.
        seed
            Fixes the result.

        Returns
        -------
        Array
            Equally weighted rows of shape (size, d), in the parameters' own units. A few may
            repeat.

        Raises
        ------
        SbiError
            If `at` refuses the observation, or the model was not trained with mode = amortised.
        """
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
        """Write the model as one file with no pickle, which `load` reads.

        Parameters
        ----------
        path
            A file name, which `load` needs to end in .npz. An existing file is replaced.

        Raises
        ------
        SbiError
            If the file cannot be written.
        """
        MODEL_FILE.write(Path(path), self)


MODEL_FILE = Archive("cosmosis-sbi model", 3, {**KINDS, "model": Model})


def best_model(model: Model) -> Model:
    """The model of the whole vector, where a run has one beside its own."""
    if model.whole is None:
        return model
    origin = replace(model.origin, mode="batch")  # it was fitted for this observation alone
    return replace(model.whole, origin=origin, evidence=model.evidence)


def load(run: Path | str) -> Model:
    """Open the trained model of a finished run. It needs neither the pipeline nor TensorFlow.

    Parameters
    ----------
    run
        The run's chain, its ``.sbi`` folder, the `folder` that `infer` was given, or a model's own
        ``.npz`` file. A chain, such as ``chain.kept-1.txt``, gives the model that made that chain.

    Returns
    -------
    Model
        With the run's `prior` and `evidence`, `log_likelihood(theta)` for rows of shape (m, d),
        and `sample()`. `origin.is_trusted` says whether the run passed its checks.

    Raises
    ------
    SbiError
        If the model is missing, damaged, from a newer release, or not that of the chain.

    Examples
    --------
    >>> model = load("output/chain.txt")
    >>> model.log_likelihood(model.sample(size=2000)).max()
    """
    path = run = Path(run)
    store_id = None
    if run.suffix != ".npz":
        store_id = named_store_id(run)
        path = named_run_folder(run) / MODEL
        if not path.exists():
            hint = "Run it to the end; a finished run gains one when its command is run again."
            raise SbiError(f"{run} has no trained model: there is no {path}. {hint}")
    model = MODEL_FILE.read(path)
    if not isinstance(model, Model):
        raise SbiError(f"{path} is damaged: it holds no model.")
    if store_id not in (None, model.origin.store_id):
        raise SbiError(f"{path} did not make {run}. `cosmosis-sbi infer` can train it again.")
    return model
