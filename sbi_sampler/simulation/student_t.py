"""Likelihoods that are a Student-t in the chi2 of their data.

Far from the peak one cancels nearly all of the Gaussian, so the difference cannot be learned as a
function of the parameters: its errors there would become false modes.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from sbi_sampler.core.arrays import Array, Tensor, namespace_of

# Three numbers are fitted, so two more points test them.
POINTS_TO_RECOGNISE = 5


@dataclass(frozen=True)
class StudentT:
    """ln L = -power * ln(1 + chi2 / scale) / 2, where chi2 is of the slice `points` of the data."""

    points: slice
    power: float
    scale: float


def log_student_t(chi2: Tensor, power: float, scale: float) -> Tensor:
    return -power * namespace_of(chi2).log1p(chi2 / scale) / 2


def excess_over_gaussian(terms: Iterable[StudentT], white_residuals: Tensor) -> Tensor:
    xp = namespace_of(white_residuals)
    excess = xp.zeros_like(white_residuals[:, 0])
    for term in terms:
        chi2 = xp.sum(white_residuals[:, term.points] ** 2, 1)
        excess += log_student_t(chi2, term.power, term.scale) + chi2 / 2
    return excess


def white_noise(
    terms: Iterable[StudentT], count: int, size: int, rng: np.random.Generator
) -> Array:
    """Whitened draws of the noise that a likelihood with these `terms` describes."""
    white = rng.standard_normal((count, size))
    for term in terms:
        freedom = max(term.power - len(range(size)[term.points]), 1.0)
        white[:, term.points] *= np.sqrt(term.scale / rng.chisquare(freedom, (count, 1)))
    return white


def fit_student_t(chi2: Array, log_likelihoods: Array) -> tuple[float, float]:
    """The `power` and `scale` that come closest, up to a constant."""
    values = log_likelihoods - log_likelihoods.mean()

    def fit(log_scale: float) -> tuple[float, float]:
        shape = log_student_t(chi2, 1.0, np.exp(log_scale))
        shape -= shape.mean()
        power = shape @ values / max(shape @ shape, np.finfo(float).tiny)
        return float(np.sum((values - power * shape) ** 2)), float(power)

    rough = min(np.arange(-2.0, 30.0), key=fit)
    best = optimize.minimize_scalar(
        lambda step: fit(rough + step)[0], bounds=(-1, 1), options={"xatol": 1e-10}
    )
    return fit(rough + best.x)[1], float(np.exp(rough + best.x))
