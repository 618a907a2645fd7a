"""The terms of a run's likelihood that have no data vector, such as a prior written as a module."""

from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.names import column_name
from sbi_sampler.estimators.regression.gaussian_process import fit_gaussian_process
from sbi_sampler.model.model import Model
from sbi_sampler.model.scalar_terms import fit_corrections
from sbi_sampler.simulation.table import nearest_rows, varies

CHOICES = ("keep", "drop")
_TOLERATED_DIFFERENCE = 0.05


def simulated_remoteness(model: Model) -> Array:
    """How far each saved simulation's log-likelihood lies below the best."""
    origin = model.origin
    values = model.of_data(origin.simulated) if origin.exact is None else origin.exact
    return (values.max() - values).clip(0, 1e12)


def has_other_terms(model: Model) -> bool:
    """Whether any shapes the posterior. A constant does not."""
    terms = model.origin.other_terms
    return len(terms) > 0 and varies(terms, -simulated_remoteness(model))


def without_other_terms(model: Model) -> Model:
    origin = model.origin
    theta, terms, left = origin.simulated, origin.other_terms, origin.mismatch
    if varies(left, -simulated_remoteness(model)):  # the likelihood may hold a part of it already
        left = model.correction(model.prior, theta) - terms
    correction = fit_corrections(model.prior, theta, left, model.likelihood)
    exact = None if origin.exact is None else origin.exact - terms
    origin = replace(origin, exact=exact, other_terms=np.zeros(len(theta)))
    return replace(model, correction=correction, origin=origin)


def same_other_terms(first: Model, second: Model) -> bool:
    """Whether one function of the parameters that both vary gives the terms of both."""
    values = np.concatenate([first.origin.other_terms, second.origin.other_terms])
    if not len(values) or np.ptp(values) < _TOLERATED_DIFFERENCE:
        return True
    return _predicts(first, second) or _predicts(second, first)


def _predicts(teacher: Model, pupil: Model) -> bool:
    names = [list(map(column_name, model.prior.names)) for model in (teacher, pupil)]
    shared = [name for name in names[0] if name in names[1]]
    if not shared:
        return False
    own, other = ([columns.index(name) for name in shared] for columns in names)

    def standardised(values: Array) -> Array:
        theta = np.tile(teacher.prior.mean, (len(values), 1))
        theta[:, own] = values
        return teacher.prior.standardise(theta)[:, own]

    process = fit_gaussian_process(
        standardised(teacher.origin.simulated[:, own]),
        teacher.origin.other_terms[:, None],
        simulated_remoteness(teacher),
        noisy=False,
    )
    for model, columns in ((teacher, own), (pupil, other)):
        near = nearest_rows(simulated_remoteness(model), len(model.prior))
        predicted = process(standardised(model.origin.simulated[near][:, columns]))[:, 0]
        if np.abs(predicted - model.origin.other_terms[near]).mean() > _TOLERATED_DIFFERENCE:
            return False
    return True
