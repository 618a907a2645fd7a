"""The chance that the pipeline succeeds, which multiplies the likelihood."""

import numpy as np
from scipy import linalg, special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.kernel import Kernel

_MOST_POINTS = 4000
_MOST_CENTRES = 120
_ROUNDS_OF_RELEVANCE = 25


def fit_success(x: Array, succeeded: Array) -> BatchFunction:
    """The log-probability of success, by Bayesian logistic regression.

    Each parameter's slope has its own prior width, found by evidence, so a cut in a few of many
    parameters comes out sharp, and random failures come out flat. Curved terms join if they help.
    """
    x, succeeded = x[-_MOST_POINTS:], succeeded[-_MOST_POINTS:]
    if succeeded.all():
        return lambda points: np.zeros(len(points))
    centre, width = x.mean(axis=0), x.std(axis=0).clip(1e-12)
    x, dimensions = (x - centre) / width, x.shape[1]

    def polynomial(degree: int) -> tuple[BatchFunction, Array]:
        def features(points: Array) -> Array:
            return np.column_stack(
                [np.ones(len(points)), *(points ** (p + 1) for p in range(degree))]
            )

        return features, np.arange(1 + degree * dimensions)

    def curved(rates: Array) -> tuple[BatchFunction, Array]:
        kernel, centres = Kernel(rates, 1.0, 0.0), x[:: -(-len(x) // _MOST_CENTRES)]
        values, vectors = np.linalg.eigh(kernel(centres, centres))
        resolved = values > 1e-8 * values[-1]
        to_features = vectors[:, resolved] / np.sqrt(values[resolved])
        groups = np.r_[np.arange(1 + dimensions), np.full(resolved.sum(), 1 + dimensions)]
        return lambda p: np.hstack([polynomial(1)[0](p), kernel(p, centres) @ to_features]), groups

    models = [polynomial(degree) for degree in (0, 1, 2)]
    fits = [_fit_by_evidence(features(x), succeeded, groups) for features, groups in models]
    relevance = np.abs(fits[2][1][1:]).reshape(2, -1).sum(axis=0) + 1e-12
    for shape in (np.ones(dimensions), relevance):
        for rate in (0.7, 2.0):
            models.append(curved(rate * shape / np.linalg.norm(shape)))
            fits.append(_fit_by_evidence(models[-1][0](x), succeeded, models[-1][1]))
    best = int(np.argmax([evidence for evidence, _ in fits]))
    features, coefficients = models[best][0], fits[best][1]
    return lambda points: special.log_expit(features((points - centre) / width) @ coefficients)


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
