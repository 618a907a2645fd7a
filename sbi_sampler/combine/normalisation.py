"""What a pipeline's likelihood adds to a normalised density of its observation."""

import numpy as np
from scipy import special

from sbi_sampler.estimators.densities.declared import StudentDensity
from sbi_sampler.model.model import Model, best_model
from sbi_sampler.model.other_terms import simulated_remoteness
from sbi_sampler.simulation.student_t import excess_over_gaussian
from sbi_sampler.simulation.table import varies


def surplus_of(model: Model) -> float | None:
    """ln Z less that of a normalised density, or None if the model cannot tell."""
    origin, remoteness = model.origin, simulated_remoteness(model)
    if not len(origin.mismatch):
        return None
    is_constant, best = not varies(origin.mismatch, -remoteness), np.argmin(remoteness)
    if origin.exact is None:  # a density of draws, whose evidence has shed any constant
        return 0.0 if is_constant else None
    if not origin.is_portable:
        return None
    surplus = gaussian_surplus(model, origin.mismatch[best])
    likelihood = best_model(model).likelihood
    if isinstance(density := likelihood.density, StudentDensity):
        residuals = density.model(origin.simulated[[best]]) - likelihood.observed
        surplus -= excess_over_gaussian(density.terms, residuals)[0]
        for term in density.terms:
            half = len(origin.observation[term.points]) / 2
            if term.power / 2 <= half:  # its integral diverges
                return None
            surplus += special.gammaln(term.power / 2 - half) - special.gammaln(term.power / 2)
            surplus += half * np.log(term.scale / 2)
    elif not is_constant:
        return None
    return float(surplus)


def gaussian_surplus(model: Model, constant: float) -> float:
    """That of a likelihood that is `constant` - chi2 / 2, under the declared covariance."""
    origin = model.origin
    assert origin.log_determinant is not None
    return constant + (origin.log_determinant + len(origin.observation) * np.log(2 * np.pi)) / 2
