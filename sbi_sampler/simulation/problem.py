"""What is to be inferred, whatever runs the simulations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.priors import Prior
from sbi_sampler.simulation.compression import Nuisance
from sbi_sampler.simulation.derivatives import DEFAULT_STEP
from sbi_sampler.simulation.noise import GaussianNoise, require_finite
from sbi_sampler.simulation.student_t import StudentT, excess_over_gaussian, white_noise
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
class DeclaredNoise:
    """A known `gaussian` about each simulation's theory, with Student-t `tails` in some parts.

    `is_folded` says that a covariance that varies has been folded into the theory.
    """

    gaussian: GaussianNoise
    tails: Sequence[StudentT] = ()
    is_folded: bool = False

    def white_draws(self, count: int, rng: np.random.Generator) -> Array:
        return white_noise(self.tails, count, self.gaussian.size, rng)

    def excess(self, white_residuals: Array) -> Array:
        """What the tails add to -chi2 / 2."""
        return excess_over_gaussian(self.tails, white_residuals)


@dataclass(frozen=True)
class ScalarLikelihood(DeclaredNoise):
    """The pipeline gives only ln L, so its vectors and their Gaussian have no points."""

    gaussian: GaussianNoise = field(default_factory=lambda: GaussianNoise(np.empty((0, 0))))


@dataclass(frozen=True)
class SimulatedNoise:
    """Each simulation comes with `count` noisy vectors, and perhaps `with_theory` as well.

    `law` is known if they are draws from a declared Gaussian. Otherwise `guess` may hold a
    covariance that is near enough to compress with.
    """

    count: int
    with_theory: bool = False
    law: DeclaredNoise | None = None
    guess: GaussianNoise | None = None


@dataclass(frozen=True)
class Problem:
    """`chi2_columns` names the derived columns that are a multiple of a slice's chi2.

    The `fast` parameters can be changed without running the slow modules again. `cheap` holds
    a cheaper simulator's simulations, and how far below its best fit each lies.
    """

    prior: Prior
    observation: Array
    compression: CompressionChoices
    noise: DeclaredNoise | SimulatedNoise
    derived_names: Sequence[str] = ()
    chi2_columns: Mapping[int, tuple[slice, float]] = field(default_factory=dict)
    can_simulate: bool = True
    fast: Sequence[int] = ()
    cheap: tuple[Simulations, Array] | None = None

    def __post_init__(self) -> None:
        require_finite(self.observation, "The observation")
        require_supported_size(len(self.prior), len(self.observation))

    @property
    def declared(self) -> DeclaredNoise | None:
        """The noise's law, if it is known."""
        return self.simulated.law

    @property
    def simulated(self) -> SimulatedNoise:
        """For a method that needs draws, a declared Gaussian's theory passes for one."""
        noise = self.noise
        return noise if isinstance(noise, SimulatedNoise) else SimulatedNoise(1, True, noise)

    @property
    def gaussian(self) -> GaussianNoise | None:
        """Any covariance that the pipeline shows, whether or not the noise follows it."""
        return self.declared.gaussian if self.declared else self.simulated.guess

    def without_declared_draws(self) -> Problem:
        """Draws from a known Gaussian, such as those of `method = paper`, only approximate it."""
        return replace(self, noise=self.declared or self.noise)

    def observing(
        self, observation: Array, change: Callable[[Array], Array] = lambda covariance: covariance
    ) -> Problem:
        """For other data, whose covariance is a `change` of this one."""
        noise = self.noise
        if self.gaussian:
            gaussian = GaussianNoise(change(self.gaussian.covariance))
            if isinstance(noise, DeclaredNoise):
                noise = replace(noise, gaussian=gaussian)
            elif noise.law:
                noise = replace(noise, law=replace(noise.law, gaussian=gaussian))
            else:
                noise = replace(noise, guess=gaussian)
        return replace(self, observation=observation, noise=noise)

    def exact_log_likelihoods(self, data: Simulations) -> Array | None:
        """The pipeline's own, if it describes the noise."""
        if not self.declared:
            return None
        return corrections(data) - self.declared.gaussian.chi2(data.theory - self.observation) / 2

    def mock_observations(self, data: Simulations, each: int, rng: np.random.Generator) -> Array:
        """Shape (simulations, up to `each`, points)."""
        if not (law := self.declared):
            return data.draws[:, :each]
        noise = law.gaussian.colour(law.white_draws(len(data) * each, rng))
        return data.theory[:, None] + noise.reshape(len(data), each, -1)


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
