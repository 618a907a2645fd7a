"""Estimate the noise covariance of a long vector from simulations."""

from contextlib import suppress

import numpy as np
from scipy import linalg, special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import ledoit_wolf, second_moment

_FOLDS = 10
_LONGEST_FOR_SPARSE = 1000
_PRIOR_VARIANCES = np.r_[0.0, 2.0 ** np.arange(-3, 15)]


def estimate_noise(residuals: Array, *, quick: bool = False) -> tuple[Array, Array]:
    """A shrunk covariance C, and the residuals changed to act like ones that it has not seen.

    Weighted by their own covariance, rows look too small. Each is replaced by C C'^-1 r, where C'
    is estimated without it. Of two estimates, the one that predicts held-out rows better is taken.
    """
    scale = np.sqrt(np.mean(residuals**2, axis=0))
    scale = np.where(scale > 0, scale, 1.0)
    standard = residuals / scale
    estimates = [_shrunk_to_diagonal(standard)]
    if not quick and len(scale) <= min(_LONGEST_FOR_SPARSE, len(standard) // 2):
        # It fails for points that repeat others, or an inverse that is not sparse.
        with suppress(linalg.LinAlgError):
            estimates.append(_with_sparse_inverse(standard))
    _, correlation, unseen = min(estimates, key=lambda estimate: estimate[0])
    return correlation * scale * scale[:, None], unseen * scale


def _shrunk_to_diagonal(rows: Array) -> tuple[float, Array, Array]:
    """Leaving one row out has a closed form here."""
    correlation, shrinkage = ledoit_wolf(rows)
    correlation.flat[:: len(correlation) + 1] += 1e-10
    factor = linalg.cholesky(correlation, lower=True)
    distances = np.sum(linalg.solve_triangular(factor, rows.T, lower=True) ** 2, axis=0)
    freedom = (1 - (1 - shrinkage) * distances / len(rows)).clip(1e-3)
    loss = np.mean(distances / freedom + np.log(freedom)) + 2 * np.log(np.diag(factor)).sum()
    return float(loss), correlation, rows / freedom[:, None]


def _with_sparse_inverse(rows: Array) -> tuple[float, Array, Array]:
    total, weighted, loss = rows.T @ rows, np.empty_like(rows), 0.0
    for fold in np.array_split(np.arange(len(rows)), _FOLDS):
        held, count = rows[fold], len(rows) - len(fold)
        precision = _sparse_inverse((total - held.T @ held) / count, count)
        weighted[fold] = held @ precision
        log_determinant = 2 * np.log(np.diag(linalg.cholesky(precision))).sum()
        loss += float(np.vdot(weighted[fold], held)) - len(fold) * log_determinant
    precision = _sparse_inverse(second_moment(rows), len(rows))
    correlation, loss = _inverse(precision), loss / len(rows)
    training_loss = np.vdot(precision, total) / len(rows) - np.linalg.slogdet(precision)[1]
    # Half the gap to the training loss is the cost of having few rows, and a fold has fewer still.
    loss -= (loss - training_loss) / 2 / _FOLDS
    return float(loss), correlation, weighted @ correlation


def _sparse_inverse(sample: Array, count: int) -> Array:
    """Shrink each partial correlation by empirical Bayes: most pairs of points have none."""
    freedom = count - len(sample) - 1
    precision = _inverse(sample) * freedom / count
    errors = np.sqrt(np.outer(np.diag(precision), np.diag(precision)) / freedom)
    sigmas = np.abs(precision / errors)
    counts, edges = np.histogram(sigmas[np.triu_indices(len(sample), 1)].clip(max=60), 600, (0, 60))
    grid, spread = (edges[1:] + edges[:-1]) / 2, 1 + _PRIOR_VARIANCES
    log_likelihoods = -(grid[:, None] ** 2 / spread + np.log(spread)) / 2
    shares = np.ones(len(spread))
    for _ in range(50):
        memberships = special.softmax(log_likelihoods + np.log(shares + 1e-12), axis=1)
        shares = counts @ memberships
    kept = np.interp(sigmas, grid, memberships @ (_PRIOR_VARIANCES / spread), right=1.0)
    np.fill_diagonal(kept, 1.0)
    return precision * kept


def _inverse(matrix: Array) -> Array:
    return linalg.cho_solve(linalg.cho_factor(matrix), np.eye(len(matrix)))
