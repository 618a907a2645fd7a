"""Where the noise is a declared Gaussian, the likelihood of the whole vector, whatever the method.

It gives an evidence that compression has not touched, and a yardstick for the diagnostics.
"""

from dataclasses import replace

import numpy as np

from sbi_sampler.core.settings import Settings
from sbi_sampler.inference.estimate import Estimate, learn_posterior
from sbi_sampler.methods.nle_declared import DeclaredLearner
from sbi_sampler.simulation.problem import Problem, ScalarLikelihood
from sbi_sampler.simulation.table import Attempts, Simulations

# More would slow the fit and change nothing within the posterior.
_NEAREST, _OTHERS = 600, 200


def whole_vector_estimate(
    problem: Problem,
    estimate: Estimate,
    data: Simulations,
    attempts: Attempts,
    rng: np.random.Generator,
) -> Estimate | None:
    if estimate.learned.vector_model or isinstance(problem.noise, ScalarLikelihood):
        return estimate
    if (exact := problem.exact_log_likelihoods(data)) is None:
        return None
    order = np.argsort(-exact, kind="stable")
    others = order[_NEAREST :: max((len(order) - _NEAREST) // _OTHERS, 1)]
    plain = replace(
        problem.without_declared_draws(), compression=replace(problem.compression, keep=None)
    )
    learner, chosen = (
        DeclaredLearner(plain, Settings(mode="batch")),
        data.take(np.r_[order[:_NEAREST], others]),
    )
    return learn_posterior(learner, chosen, attempts, None, rng)
