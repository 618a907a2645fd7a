"""Fill the derived columns of posterior samples without running the pipeline."""

import logging

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.regression.derived import predict_derived
from sbi_sampler.estimators.regression.vector_model import fit_vector_model
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.student_t import excess_over_gaussian
from sbi_sampler.simulation.table import Simulations

log = logging.getLogger(__name__)

# An error of this share of a column's posterior width widens it by 3%.
_MOST_ERROR = 0.25


def derived_columns(
    problem: Problem, data: Simulations, remoteness: Array, theta: Array
) -> tuple[Array, Array]:
    """The columns at `theta`, and each one's held-out error as a share of its width."""
    values = data.derived.copy()
    from_vector = np.zeros((len(theta), values.shape[1]))
    vector_errors = np.zeros(values.shape[1])
    if problem.chi2_columns and problem.gaussian and data.theory.size:
        white = problem.gaussian.whiten(data.theory - problem.observation)
        model = fit_vector_model(problem.prior, data.theta, white, remoteness)
        held_out = white - model.process.held_out_residuals @ model.directions
        predicted, near = model(theta), remoteness <= np.median(remoteness)
        for column, (points, factor) in problem.chi2_columns.items():
            known = problem.declared.tails if problem.declared else ()
            tails = [term for term in known if term.points == points and factor < 0]
            actual, tested, sampled = (
                factor * np.sum(rows[:, points] ** 2, axis=1) + excess_over_gaussian(tails, rows)
                for rows in (white, held_out, predicted)
            )
            values[:, column] = (values[:, column] - actual).round(4)
            from_vector[:, column] = sampled
            vector_errors[column] = np.sqrt(np.mean((tested - actual)[near] ** 2))

    standardise = problem.prior.standardise
    columns, errors = predict_derived(
        standardise(data.theta), values, remoteness, standardise(theta)
    )
    columns += from_vector
    errors = np.hypot(errors, vector_errors)
    errors = np.divide(errors, columns.std(axis=0).clip(1e-300), where=errors != 0, out=errors)
    for index, name in enumerate(problem.derived_names):
        if np.isnan(errors[index]):
            log.warning(f"{name} is NaN in the chain: simulations do not give it a finite value.")
        elif errors[index] > _MOST_ERROR:
            columns[:, index] = np.nan
            log.warning(
                f"{name} is NaN in the chain: its error on held-out simulations is "
                f"{errors[index]:.2g} times its posterior width."
            )
    return columns, errors
