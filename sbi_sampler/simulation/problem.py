"""What is to be inferred, whatever runs the simulations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.priors import Prior
from sbi_sampler.simulation.compression import Nuisance
from sbi_sampler.simulation.derivatives import DEFAULT_STEP
from sbi_sampler.simulation.noise import GaussianNoise, require_finite
from sbi_sampler.simulation.student_t import StudentT
from sbi_sampler.simulation.table import Simulations, corrections

MOST_PARAMETERS = 200
MOST_DATA_POINTS = 20_000


@dataclass(frozen=True)
class CompressionChoices:
    """Where to take the first derivatives, and which parameters' scores to keep.

    `is_done` says that the vectors are summaries already, however long.
    """

    fiducial: Array
    step: float = DEFAULT_STEP
    keep: Sequence[int] | None = None
    nuisance: Nuisance = "harden"
    is_done: bool = False


@dataclass(frozen=True)
class Problem:
    """`noise` is the declared covariance. It is the simulated noise too if `noise_is_declared`.

    `draws` noisy vectors come with each simulation; none, if the Gaussian is used as it is.
    `chi2_columns` names the derived columns that are a multiple of the chi2 of a slice of the data.
    `noise_is_folded` says that a covariance that varies has been folded into the theory.
    """

    prior: Prior
    observation: Array
    compression: CompressionChoices
    draws: int
    has_theory: bool
    noise: GaussianNoise | None = None
    noise_is_declared: bool = False
    derived_names: Sequence[str] = ()
    chi2_columns: Mapping[int, tuple[slice, float]] = field(default_factory=dict)
    can_simulate: bool = True
    student_ts: Sequence[StudentT] = ()
    noise_is_folded: bool = False

    def __post_init__(self) -> None:
        require_finite(self.observation, "The observation")
        require_supported_size(len(self.prior), len(self.observation))


def named_parameters(text: str, names: Sequence[str]) -> list[int] | None:
    """The positions of the words of `text`, where `section/name` stands for `section--name`."""
    known = [name.lower().replace("/", "--") for name in names]
    wanted = text.lower().replace("/", "--").replace(",", " ").split()
    for name in wanted:
        require_known(name, known, "a varied parameter")
    return [known.index(name) for name in dict.fromkeys(wanted)] or None


def require_supported_size(parameters: int, data_points: int) -> None:
    if parameters > MOST_PARAMETERS:
        raise SbiError(f"{parameters} parameters vary; the limit is {MOST_PARAMETERS}.")
    if data_points > MOST_DATA_POINTS:
        raise SbiError(f"The data have {data_points:,} points; the limit is {MOST_DATA_POINTS:,}.")


def exact_log_likelihoods(problem: Problem, data: Simulations) -> Array | None:
    """The pipeline's own, if it describes the simulated noise."""
    if not (problem.noise and problem.noise_is_declared and problem.has_theory):
        return None
    return corrections(data) - problem.noise.chi2(data.theory - problem.observation) / 2
