"""Finite-difference derivatives of a data vector, evaluated in parallel batches."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.simulation.compression import ScoreCompression
from sbi_sampler.simulation.noise import GaussianNoise

log = logging.getLogger(__name__)

DEFAULT_STEP = 0.05
# Ratio of the second difference to the first above which a step is too long, or lost in noise.
_MOST_BEND = 0.1
_RETRY_FACTORS = (0.2, 4.0)
_NEGLIGIBLE_SIGMA = 1e-6


@dataclass(frozen=True)
class Derivatives:
    point: Array
    mean: Array
    jacobian: Array

    def compression(self, noise: GaussianNoise, prior: Prior) -> ScoreCompression:
        return ScoreCompression(self.point, self.mean, self.jacobian, noise, prior.std)


def evaluations_needed(prior: Prior) -> int:
    """The cost when no step has to be retried."""
    return 2 * len(prior) + 1


def finite_differences[T](
    evaluate: Callable[[Array], Generator[T, None, Array]],
    prior: Prior,
    fiducial: Array,
    whiten: BatchFunction,
    step: float = DEFAULT_STEP,
    can_afford: Callable[[int], bool] = lambda count: True,
) -> Generator[T, None, Derivatives]:
    """Second-order differences, with `step` in prior standard deviations.

    `evaluate` plans parameter rows, and gives their vectors with NaN for a failure. Steps are
    one-sided where a central one would leave the prior. A parameter whose three vectors are not
    nearly in line is tried again with a shorter and then a longer step. Its straightest is kept.
    """
    prior.require_inside(fiducial, "The fiducial value")
    jacobian: dict[int, Array] = {}
    bends = np.full(len(prior), np.inf)
    mean = None
    for factor in (1.0, *_RETRY_FACTORS):
        pending = np.flatnonzero(bends > _MOST_BEND).tolist()
        if mean is not None and not (len(pending) and can_afford(2 * len(pending))):
            break
        offsets = np.array([_offsets(prior, fiducial, i, factor * step) for i in pending])
        points = np.tile(fiducial, (len(pending), 2, 1))
        points[np.arange(len(pending)), :, pending] += offsets
        points = points.reshape(-1, len(prior))
        vectors = yield from evaluate(points if mean is not None else np.vstack([points, fiducial]))
        if mean is None:
            vectors, mean = vectors[:-1], vectors[-1]
        changes = (vectors - mean).reshape(len(pending), 2, -1)
        for index, offset, change in zip(pending, offsets, changes, strict=True):
            slope, bend = _slope_and_bend(offset, change, whiten)
            if bend < bends[index]:
                jacobian[index], bends[index] = slope, bend

    for name, bend in zip(prior.names, bends, strict=True):
        if not np.isfinite(bend):
            raise SbiError(f"The pipeline fails at or beside the fiducial value of {name}.")
    if bent := ", ".join(np.compress(bends > _MOST_BEND, prior.names)):
        log.warning(f"The derivative for {bent} depends on the step; any scores may be lossy.")
    assert mean is not None
    return Derivatives(fiducial, mean, np.array([jacobian[index] for index in range(len(prior))]))


def _offsets(prior: Prior, fiducial: Array, index: int, step: float) -> tuple[float, float]:
    length = min(step * prior.std[index], (prior.upper[index] - prior.lower[index]) / 4)
    if fiducial[index] - length < prior.lower[index]:
        return length, 2 * length
    if fiducial[index] + length > prior.upper[index]:
        return -length, -2 * length
    return -length, length


def _slope_and_bend(offsets: Array, changes: Array, whiten: BatchFunction) -> tuple[Array, float]:
    """The parabola through the fiducial vector and two others."""
    if not np.isfinite(changes).all():
        return changes[0], np.inf
    length = offsets[0]
    terms = np.linalg.solve(np.vander(offsets / length, 3, increasing=True)[:, 1:], changes)
    linear, quadratic = np.linalg.norm(whiten(terms), axis=1)
    return terms[0] / length, float(quadratic / (linear + _NEGLIGIBLE_SIGMA))
