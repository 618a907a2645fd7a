"""Where a model's simulations support it. Each rule gives a strain, which passes 1 at the edge.

Beyond the edge, the log-likelihood loses the rule's `steepness` for each further unit of strain.
A rule's `error` is the expected error of the log-likelihood.
"""

import numpy as np
from scipy import spatial

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.estimators.densities.declared import GaussianDensity, StudentDensity
from sbi_sampler.estimators.densities.density import HasMembers
from sbi_sampler.estimators.regression.process_error import ProcessError
from sbi_sampler.model.model import Model, best_model
from sbi_sampler.model.other_terms import has_other_terms, simulated_remoteness, without_other_terms
from sbi_sampler.sampling.quick import quick_draws

_TOLERATED_ERROR = 1.0
_ERRORS_SUBTRACTED = 9.0  # far from its points, a process understates its error severalfold
_MARGIN = 1.25
_MOST_SIMULATED_ANCHORS = 1000
_LEAST_STEEPNESS = 10.0
_OWN_DRAWS = 2000


class KnownNoise:
    """Only the mean was learned, so the support ends where its process becomes unsure.

    A process that has seen only a plane is sure of it everywhere, so the support also ends at the
    ellipsoid that holds the simulations.
    """

    def __init__(self, model: Model, posterior: Array, remoteness: Array) -> None:
        self._model, origin = model, model.origin
        density, self._observed = model.likelihood.density, model.likelihood.observed
        if isinstance(density, StudentDensity):
            self._process = density.model.process
            self._observed = density.model.directions @ (self._observed - density.model.centre)
        else:
            assert isinstance(density, GaussianDensity)
            self._process = density.process
        x, extra = model.prior.standardise(origin.simulated), model.correction.process
        self._is_local = origin.mode != "amortised"
        self._mean_error = ProcessError(self._process, x, remoteness * self._is_local)
        self._correction_error = ProcessError(extra, x, remoteness) if extra else None
        self._peak = float(model.likelihood(posterior).max())
        self._tolerance = max(_TOLERATED_ERROR, _edge(self.error(posterior)))
        self._sphere = _Whitening(model.prior, origin.simulated)
        self._extent = _MARGIN * self._sphere.square(np.vstack([origin.simulated, posterior])).max()
        self.steepness = _ERRORS_SUBTRACTED * self._tolerance
        if origin.exact is not None:  # no simulation out there may come out likelier than it was
            excess = model.of_data(origin.simulated) - origin.exact
            beyond = self.error(origin.simulated) / self._tolerance - 1
            self.steepness = np.max(
                excess / beyond.clip(1), where=beyond > 0, initial=self.steepness
            )

    def strain(self, theta: Tensor, likelihood: Tensor) -> Tensor:
        outwards = (self._sphere.square(theta) / self._extent) ** 2
        return namespace_of(theta).maximum(
            self._error(theta, likelihood) / self._tolerance, outwards
        )

    def error(self, theta: Array) -> Array:
        return self._error(theta, self._model.likelihood(theta))

    def _error(self, theta: Tensor, likelihood: Tensor) -> Tensor:
        """An error e in a mean with residuals r changes -chi2 / 2 by r.e + e.e / 2."""
        xp, x = namespace_of(theta), self._model.prior.standardise(theta)
        depth = xp.clip(self._peak - likelihood, 0.0, 1e12)
        residuals, covariance = self._process(x) - self._observed, self._mean_error.covariance
        variance = self._mean_error.variance(x, depth * float(self._is_local))
        square = variance * xp.sum(residuals @ covariance * residuals, 1)
        if extra := self._correction_error:
            square += self._correction_variance(extra, x, depth)
        return xp.sqrt(xp.maximum(square, 0.0)) + variance * (np.trace(covariance) / 2)

    def _correction_variance(self, extra: ProcessError, x: Tensor, depth: Tensor) -> Tensor:
        correction = self._model.correction
        assert correction.process
        slopes = correction.process(x) if correction.is_chi2 else np.ones((1, 1))
        xp = namespace_of(slopes)
        return extra.variance(x, depth) * xp.sum(slopes @ extra.covariance * slopes, 1)


class LearnedNoise:
    """Draws say nothing of tails that they never reached, however many lie nearby.

    So a point must fit about as well as the posterior's worst, and lie near one that is known to.
    """

    def __init__(self, model: Model, posterior: Array) -> None:
        self._model, simulated = model, model.origin.simulated
        levels, simulated_levels = model.of_data(posterior), model.of_data(simulated)
        self._peak, self._typical = float(levels.max()), float(levels.mean())
        self._reach = max(_edge(self._peak - levels), _TOLERATED_ERROR)
        fitting = simulated[self._peak - simulated_levels < self._reach]

        self._white = _Whitening(model.prior, posterior)
        anchors = self._white(np.vstack([posterior, fitting[-_MOST_SIMULATED_ANCHORS:]]))
        distinct = np.unique(anchors[: len(posterior)], axis=0)
        gaps = spatial.KDTree(distinct).query(distinct, [2])[0]
        self._gap = max(_edge(gaps**2), 0.25)
        self._anchors, self._lengths = 2 * anchors.T, np.sum(anchors**2, axis=1)
        self.steepness = _LEAST_STEEPNESS + len(model.prior)

    def strain(self, theta: Tensor, likelihood: Tensor) -> Tensor:
        xp, white = namespace_of(theta), self._white(theta)
        square = xp.sum(white * white, 1) - xp.max(white @ self._anchors - self._lengths, 1)
        level = likelihood + self._model.correction(self._model.prior, theta)
        return xp.maximum(square / self._gap, (self._peak - level) / self._reach)

    def error(self, theta: Array) -> Array:
        """That within the posterior, growing with the residuals, and the ensemble's scatter."""
        model, likelihood, count = self._model, self._model.likelihood, len(self._model.prior)
        fitted_numbers = count * (count + 3) / 2  # in a Gaussian posterior
        within = np.sqrt(fitted_numbers / len(model.origin.simulated))
        within = model.evidence.log_z_error if model.evidence else within
        variance = within**2 * (1 + (self._typical - model.of_data(theta)).clip(0))
        if isinstance(density := likelihood.density, HasMembers):
            inputs = likelihood.observed[None], theta
            departures = density.member_log_probs(*inputs) - density.log_prob(*inputs)
            variance += departures.clip(-5).var(axis=0)
        return np.sqrt(variance)


class _Whitening:
    """Coordinates in which `points` have no mean and a unit covariance."""

    def __init__(self, prior: Prior, points: Array) -> None:
        x = prior.standardise(points)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T)))
        self._prior, self._centre = prior, x.mean(axis=0)
        self._matrix = axes / np.sqrt(variances.clip(1e-14 * variances[-1]))

    def __call__(self, theta: Tensor) -> Tensor:
        return (self._prior.standardise(theta) - self._centre) @ self._matrix

    def square(self, theta: Tensor) -> Tensor:
        return namespace_of(theta).sum(self(theta) ** 2, 1)


def _edge(values: Array) -> float:
    """A level that the posterior's `values` all but never reach."""
    return _MARGIN * float(np.quantile(values, 0.999))


class SupportedLikelihood:
    """The learned log-likelihood within its support, lowered beyond, and zero outside the prior.

    It falls steadily beyond the support, so that a sampler that starts there can find its way in.
    """

    def __init__(self, model: Model, *, drop_other_terms: bool = False) -> None:
        if not len(model.origin.simulated):
            raise SbiError("This model does not say where its simulations lay.")
        self.model = model = best_model(model)
        posterior = quick_draws(model.target, _OWN_DRAWS, generator(0, "support"))
        if drop_other_terms and has_other_terms(model):
            self.model = without_other_terms(model)
        self.support: KnownNoise | LearnedNoise
        if isinstance(model.likelihood.density, GaussianDensity | StudentDensity):
            self.support = KnownNoise(self.model, posterior, simulated_remoteness(model))
        else:
            self.support = LearnedNoise(self.model, posterior)

    def __call__(self, theta: Tensor) -> Tensor:
        return self.with_strain(theta)[0]

    def with_strain(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """The log-likelihood and the strain, which is above 1 beyond the support."""
        xp, model, prior = namespace_of(theta), self.model, self.model.prior
        inside = xp.clip(theta, prior.lower, prior.upper)
        likelihood = model.likelihood(inside)
        strain = self.support.strain(inside, likelihood)
        value = likelihood + model.correction(prior, inside) + model.log_success(inside)
        value -= self.support.steepness * xp.maximum(strain - 1, 0.0)
        is_in_range = (xp.max(xp.abs(theta - inside), 1) <= 0) & xp.isfinite(value)
        infinite = xp.ones_like(value) * np.inf
        return xp.where(is_in_range, value, -infinite), xp.where(is_in_range, strain, infinite)
