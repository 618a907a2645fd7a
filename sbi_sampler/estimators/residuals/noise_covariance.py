"""Estimate the noise covariance of a long vector from simulations."""

from contextlib import suppress

import numpy as np
from scipy import linalg

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import ledoit_wolf, second_moment, symmetric_power

_FOLDS = 5
_ROWS_A_PATTERN, _STANDING_OUT = 40, 1.2
_MOST_PREDICTORS, _LEAST_CHI2 = 24, 4.0
_LONGEST_FOR_SPARSE = 1000


def estimate_noise(residuals: Array, *, quick: bool = False) -> tuple[Array, Array]:
    """A shrunk covariance C, and the residuals changed to act like ones that it has not seen.

    Weighted by their own covariance, rows look too small. Each is replaced by C C'^-1 r, where C'
    is estimated without it. Of two estimates, the one that predicts held-out rows better is taken.
    """
    scale = np.sqrt(np.mean(residuals**2, axis=0))
    scale = np.where(scale > 0, scale, 1.0)
    standard = residuals / scale
    estimates = [_shrunk_to_diagonal(standard)]
    if not quick and len(scale) <= _LONGEST_FOR_SPARSE and len(standard) >= 50:
        # It fails for points that repeat others, or an inverse that is not sparse.
        with suppress(linalg.LinAlgError):
            estimates.append(_with_sparse_inverse(standard))
    _, correlation, unseen = min(estimates, key=lambda estimate: estimate[0])
    return correlation * scale * scale[:, None], unseen * scale


def whitening_for(residuals: Array, patterns: Array, *, is_sparse: bool) -> Array:
    """Columns that whiten `residuals`, with most care along the `patterns` of the signal.

    A plain estimate has the noise of every point in each pattern. Here the start is independent
    points or, if it `is_sparse`, few links between them. The patterns' own covariance is then
    measured in full, and so is any other that stands far out.
    """
    (count, size), sample = residuals.shape, second_moment(residuals)
    whitening = sparse_whitening(sample, count) if is_sparse else np.diag(np.diag(sample) ** -0.5)
    axes = np.linalg.qr((patterns[: count // _ROWS_A_PATTERN] @ whitening).T)[0]
    ratio, white = size / count, whitening.T @ sample @ whitening
    rest = np.eye(size) - axes @ axes.T
    values, others = np.linalg.eigh(rest @ white @ rest)
    axes = np.c_[axes, others[:, values > _STANDING_OUT * (1 + np.sqrt(ratio)) ** 2]]
    within = axes.T @ white @ axes
    level = (np.trace(white) - np.trace(within)) / max(size - len(within), 1)
    scale = max(level, 1e-12) ** -0.5 if len(within) < size else 1.0
    change = symmetric_power(within, -0.5) - scale * np.eye(len(within)) if len(within) else within
    return whitening @ (scale * np.eye(size) + axes @ change @ axes.T)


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
        whitening = sparse_whitening((total - held.T @ held) / count, count)
        weighted[fold] = held @ whitening @ whitening.T
        loss += float(np.vdot(weighted[fold], held))
        loss -= 2 * len(fold) * np.log(np.diag(whitening)).sum()
    colouring = linalg.inv(sparse_whitening(total / len(rows), len(rows)))
    correlation = colouring.T @ colouring
    return loss / len(rows), correlation, weighted @ correlation


def sparse_whitening(sample: Array, count: int) -> Array:
    """Upper triangular. Each point is regressed on the few earlier ones that predict it.

    `sample` is the second moment of `count` rows.
    """
    whitening = np.zeros_like(sample)
    for point in range(len(sample)):
        # What is left of each earlier point, and of this one, after those chosen so far.
        cross, own = sample[point, : point + 1].copy(), np.diag(sample)[: point + 1].copy()
        chosen, taken = list[int](), np.empty((0, point + 1))
        while len(chosen) < min(point, _MOST_PREDICTORS, count // 10):
            is_left = own > 1e-10 * np.diag(sample)[: point + 1]  # some points repeat others
            gains = (cross**2 / np.where(is_left, own, np.inf))[:-1] * is_left[-1]
            best = int(np.argmax(gains))
            is_beside = best >= point - len(chosen) - 1  # a neighbour needs less proof
            if count * gains[best] <= (_LEAST_CHI2 + 2 * np.log(point) * (not is_beside)) * abs(
                own[-1]
            ):
                break
            column = (sample[best, : point + 1] - taken[:, best] @ taken) / np.sqrt(own[best])
            cross, own = cross - column[-1] * column, own - column**2
            chosen, taken = [*chosen, best], np.vstack([taken, column])
        whitening[chosen, point] = -np.linalg.solve(taken[:, chosen], taken[:, -1])
        whitening[point, point] = 1.0
        variance = max(own[-1], 1e-10 * sample[point, point]) * count / (count - 2 * len(chosen))
        whitening[:, point] /= np.sqrt(variance)
    return whitening
