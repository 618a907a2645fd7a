"""How many simulations each round gets, and where they go."""

from dataclasses import dataclass

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import Settings
from sbi_sampler.simulation.derivatives import evaluations_needed
from sbi_sampler.simulation.problem import Problem

type Tempering = tuple[tuple[float, float], ...]

# (power of the likelihood, share of the round). The flatter powers anchor the posterior's tails.
_TEMPERING: Tempering = ((0.15, 0.2), (0.5, 0.8))


@dataclass(frozen=True)
class Schedule:
    """A hypercube of `first` points, then rounds of `growth` times the total, or `least_round`.

    A run has settled once a round changes the log-likelihood over the posterior by less than
    `tolerance`. `reserve` simulations are kept from the hypercube for derivatives.
    """

    least: int
    first: int
    least_round: int
    growth: float
    batch: int
    cap: int
    tolerance: float
    reserve: int = 0
    tempering: Tempering = _TEMPERING

    def budget(self, settings: Settings) -> int:
        return settings.simulations or (self.cap if settings.mode == "active" else self.batch)

    def round_size(self, number: int, done: int, remaining: int, settings: Settings) -> int:
        if number == 0:
            remaining -= self.reserve
        if settings.mode != "active":
            return remaining
        # A generous budget goes into larger rounds, which keep more workers busy, and not more.
        share = (settings.simulations or 0) // 8
        if number == 0:
            return min(remaining, max(self.least, min(max(self.first, share), remaining // 4)))
        size = max(self.least_round, round(self.growth * done), share * (self.growth > 0))
        return remaining if remaining < 1.4 * size else size  # a stub of a round would test nothing


def choose_schedule(problem: Problem, settings: Settings, *, differentiates: bool) -> Schedule:
    count = len(problem.prior)
    reserve = (evaluations_needed(problem.prior) + 2) * differentiates
    if settings.method == "paper":
        least = max(100, 10 * count)
        return Schedule(least, 2000, 1000, 0.0, 24_000, 11_000, 0.2, reserve, ((0.5, 1.0),))
    size, has_networks = max(count, 5), settings.method in ("npe", "nre", "nje")
    if problem.draws == 0 and not has_networks:
        return Schedule(
            fewest_simulations(count), 5 * size, 3 * size, 0.3, 60 * size, 200 * size, 0.15, reserve
        )
    # An error that is spread over fewer parameters shows more in each.
    strictness = min(max(count / 12, 0.25), 1.0) ** 0.5
    if has_networks and not 0 < problem.draws < 8:
        least = 5 * count + 50
        return Schedule(
            least, 15 * size, 15 * size, 0.8, 300 * size, 1000 * size, 0.3 * strictness, reserve
        )
    if problem.draws >= 8:
        least = 2 * count + 30
        return Schedule(
            least, 8 * size, 8 * size, 0.6, 80 * size, 400 * size, 0.25 * strictness, reserve
        )
    least = 5 * count + 50
    return Schedule(
        least, 25 * size, 25 * size, 0.7, 1000 * size, 2000 * size, 0.3 * strictness, reserve
    )


def fewest_simulations(parameters: int) -> int:
    """For the easiest kind of problem."""
    return 2 * parameters + 8


def require_budget(settings: Settings, parameters: int, needed: int) -> None:
    if settings.simulations is not None and settings.simulations < needed:
        raise SbiError(
            f"simulations = {settings.simulations} is too few for {parameters} parameters: "
            f"at least {needed} are needed. Remove the option to let the run choose."
        )
