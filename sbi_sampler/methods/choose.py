"""The learner for each value of `method`."""

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import Settings
from sbi_sampler.methods.learner import Learner
from sbi_sampler.methods.linear import LinearLearner
from sbi_sampler.methods.networks import NetworkLearner
from sbi_sampler.methods.nle_declared import GaussianLearner
from sbi_sampler.methods.nle_simulated import NoisyLearner
from sbi_sampler.methods.paper import PaperLearner
from sbi_sampler.simulation.problem import Problem


def choose_learner(problem: Problem, settings: Settings) -> Learner:
    if settings.method == "nle":
        return (NoisyLearner if problem.draws else GaussianLearner)(problem, settings)
    if problem.student_ts:
        raise SbiError(
            f"The likelihood is a Student-t, which method = {settings.method} would take for a "
            "Gaussian. Use method = nle."
        )
    if settings.method == "paper":
        return PaperLearner(problem, settings)
    return (LinearLearner if settings.method == "linear" else NetworkLearner)(problem, settings)
