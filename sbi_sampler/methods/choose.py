"""The learner for each value of `method`."""

from collections.abc import Callable

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.settings import Settings
from sbi_sampler.methods import networks
from sbi_sampler.methods.learner import Learner
from sbi_sampler.methods.linear import LinearLearner
from sbi_sampler.methods.nle_declared import DeclaredLearner
from sbi_sampler.methods.nle_simulated import SimulatedLearner
from sbi_sampler.methods.paper import PaperLearner
from sbi_sampler.methods.scalar import ScalarLearner, require_no_vector_needed
from sbi_sampler.simulation.problem import DeclaredNoise, Problem, ScalarLikelihood


def _likelihood_learner(problem: Problem, settings: Settings) -> Learner:
    is_declared = isinstance(problem.noise, DeclaredNoise)
    return (DeclaredLearner if is_declared else SimulatedLearner)(problem, settings)


LEARNERS: dict[str, Callable[[Problem, Settings], Learner]] = {
    "nle": _likelihood_learner,
    "npe": networks.PosteriorLearner,
    "nre": networks.RatioLearner,
    "nje": networks.JointLearner,
    "linear": LinearLearner,
    "paper": PaperLearner,
}


def require_method(settings: Settings) -> None:
    require_known(settings.method, LEARNERS, "a value of `method`")


def choose_learner(problem: Problem, settings: Settings) -> Learner:
    require_method(settings)
    if isinstance(problem.noise, ScalarLikelihood):
        require_no_vector_needed(settings)
        return ScalarLearner(problem, settings)
    if settings.method != "nle" and problem.declared and problem.declared.tails:
        raise SbiError(
            f"The likelihood is a Student-t, which method = {settings.method} would take for a "
            "Gaussian. Use method = nle."
        )
    return LEARNERS[settings.method](problem, settings)
