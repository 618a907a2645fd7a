"""The chance that the pipeline succeeds, which multiplies the likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.estimators.regression.kernel import Kernel

_MOST_POINTS = 4000
_MOST_CENTRES = 120
_ROUNDS_OF_RELEVANCE = 25


@dataclass(frozen=True)
class Features:
    """Powers of each coordinate up to `degree`, then bumps at `centres` if there is a `kernel`."""

    degree: int
    kernel: Kernel | None = None
    centres: Array | None = None
    mixing: Array | None = None

    def __call__(self, x: Tensor) -> Tensor:
        xp = namespace_of(x)
        columns = [xp.ones_like(x[:, :1]), *(x ** (power + 1) for power in range(self.degree))]
        if self.kernel and self.centres is not None:
            columns.append(self.kernel(x, self.centres) @ self.mixing)
        return xp.concatenate(columns, 1)

    def groups(self, dimensions: int) -> Array:
        """Columns with one number share a prior width."""
        powers = 1 + self.degree * dimensions
        bumps = 0 if self.mixing is None else self.mixing.shape[1]
        return np.r_[np.arange(powers), np.full(bumps, powers)]


@dataclass(frozen=True)
class Success:
    """The log-probability of success at standardised parameters."""

    centre: Array
    width: Array
    features: Features
    coefficients: Array

    def __call__(self, x: Tensor) -> Tensor:
        xp = namespace_of(x)
        odds = (self.features((x - self.centre) / self.width) @ self.coefficients[:, None])[:, 0]
        return xp.minimum(odds, 0.0) - xp.log1p(xp.exp(-xp.abs(odds)))


def fit_success(x: Array, succeeded: Array) -> Success | None:
    """Bayesian logistic regression. None if nothing has failed.

    Each parameter's slope has its own prior width, found by evidence, so a cut in a few of many
    parameters comes out sharp, and random failures come out flat. Curved terms join if they help.
    """
    x, succeeded = x[-_MOST_POINTS:], succeeded[-_MOST_POINTS:]
    if succeeded.all():
        return None
    centre, width = x.mean(axis=0), x.std(axis=0).clip(1e-12)
    x, dimensions = (x - centre) / width, x.shape[1]

    def curved(rates: Array) -> Features:
        kernel, centres = Kernel(rates, 1.0, 0.0), x[:: -(-len(x) // _MOST_CENTRES)]
        values, vectors = np.linalg.eigh(kernel(centres, centres))
        resolved = values > 1e-8 * values[-1]
        return Features(1, kernel, centres, vectors[:, resolved] / np.sqrt(values[resolved]))

    def fit(features: Features) -> tuple[float, Array, Features]:
        return *_fit_by_evidence(features(x), succeeded, features.groups(dimensions)), features

    fits = [fit(Features(degree)) for degree in (0, 1, 2)]
    relevance = np.abs(fits[2][1][1:]).reshape(2, -1).sum(axis=0) + 1e-12
    for shape in (np.ones(dimensions), relevance):
        fits += [fit(curved(rate * shape / np.linalg.norm(shape))) for rate in (0.7, 2.0)]
    _, coefficients, features = max(fits, key=lambda item: item[0])
    return Success(centre, width, features, coefficients)


def _fit_by_evidence(features: Array, labels: Array, groups: Array) -> tuple[float, Array]:
    """Laplace's approximation, with MacKay's updates of a prior precision for each group."""
    signs = 2.0 * labels - 1
    coefficients, precisions = np.zeros(len(groups)), np.full(groups.max() + 1, 0.1)
    for _ in range(_ROUNDS_OF_RELEVANCE):
        precision = precisions[groups]
        coefficients, value, factor = _most_probable(features, signs, precision, coefficients)
        variances = np.diag(linalg.cho_solve((factor, True), np.eye(len(groups))))
        determined = np.bincount(groups, (1 - precision * variances).clip(0))
        sizes = np.bincount(groups, coefficients**2)
        precisions = ((determined + 1e-9) / (sizes + 1e-15)).clip(1e-6, 1e6)
    evidence = value + np.log(precision).sum() / 2 - np.log(np.diag(factor)).sum()
    return float(evidence - np.sum(precisions < 100)), coefficients  # each width in use was tuned


def _most_probable(
    features: Array, signs: Array, precision: Array, start: Array
) -> tuple[Array, float, Array]:
    def log_posterior(candidate: Array) -> float:
        fit = special.log_expit(signs * (features @ candidate)).sum()
        return float(fit - precision @ candidate**2 / 2)

    coefficients, value = start, log_posterior(start)
    for _ in range(30):
        wrong = special.expit(-signs * (features @ coefficients))
        curvature = (features.T * (wrong * (1 - wrong))) @ features + np.diag(precision)
        factor = linalg.cholesky(curvature, lower=True)
        gradient = features.T @ (signs * wrong) - precision * coefficients
        step = linalg.cho_solve((factor, True), gradient)
        if step @ gradient < 1e-4:
            break
        while (following := log_posterior(coefficients + step)) < value - 1e-9:
            step /= 2
        coefficients, value = coefficients + step, following
    return coefficients, value, factor
