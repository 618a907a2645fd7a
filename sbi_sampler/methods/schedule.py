"""How many simulations each round gets, and where they go."""

import math
from dataclasses import dataclass, replace

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import Settings
from sbi_sampler.simulation.problem import Problem, SimulatedNoise

type Tempering = tuple[tuple[float, float], ...]

# (power of the likelihood, share of the round). The flatter powers anchor the posterior's tails.
_TEMPERING: Tempering = ((0.15, 0.2), (0.5, 0.8))
_FAST_PARAMETERS_A_ROW, _MOST_ROWS = 3, 8


@dataclass(frozen=True)
class Schedule:
    """A hypercube of `first` points, then rounds of `growth` times the total, or `least_round`.

    A run has settled once a round changes the log-likelihood over the posterior by less than
    `tolerance`, where no point counts for more than `most_change`. `reserve` simulations are kept
    from the hypercube for derivatives. Each gives `rows` points, which differ in fast parameters.
    If the movement `is_erratic`, it can be small by luck, so the round before must be calm too.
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
    most_change: float = 1.0
    rows: int = 1
    is_erratic: bool = False

    def budget(self, settings: Settings) -> int:
        return settings.simulations or (self.cap if settings.mode == "active" else self.batch)

    def round_size(self, number: int, done: int, remaining: int, settings: Settings) -> int:
        if number == 0:
            remaining -= self.reserve
        if settings.mode != "active":
            return remaining
        # A generous budget goes into larger rounds, which keep more workers busy, and not more.
        share, wanted = (settings.simulations or 0) // 8, settings.round_size or 0
        if number == 0:
            usual = min(max(self.first, share), remaining // 4)
            return min(remaining, max(min(self.least, self.first), usual, wanted))
        size = max(self.least_round, round(self.growth * done), share * (self.growth > 0), wanted)
        return remaining if remaining < 1.4 * size else size  # a stub of a round would test nothing


def usual_schedule(problem: Problem, reserve: int, *, has_networks: bool = False) -> Schedule:
    """Rounds are sized by how much each simulation tells of the noise."""
    count, size = len(problem.prior), max(len(problem.prior), 5)
    draws = problem.noise.count if isinstance(problem.noise, SimulatedNoise) else math.inf
    if draws == math.inf and not has_networks:
        least = fewest_simulations(count)
        first, batch, cap = count + 8, 60 * size, 200 * size
        return Schedule(least, first, 2 * size, 0.25, batch, cap, 0.15 * leniency(count), reserve)
    # An error that is spread over fewer parameters shows more in each.
    strictness = min(max(count / 12, 0.25), 1.0) ** 0.25
    if draws < 8:
        least, first, growth, batch, cap, tolerance = 5 * count + 50, 25, 0.7, 1000, 2000, 0.3
    elif has_networks:
        least, first, growth, batch, cap, tolerance = 5 * count + 50, 15, 0.8, 300, 1000, 0.3
    else:
        least, first, growth, batch, cap, tolerance = 2 * count + 30, 8, 0.6, 80, 400, 0.25
    first, batch, cap = first * size, batch * size, cap * size
    return Schedule(
        least,
        first,
        first,
        growth,
        batch,
        cap,
        tolerance * strictness,
        reserve,
        is_erratic=draws < 8,
    )


def leniency(parameters: int) -> float:
    """An error in ln L that is spread over many parameters shows less in each."""
    return min(max(parameters / 12, 1.0) ** 0.5, 1.4)


def with_fast_rows(usual: Schedule, problem: Problem, settings: Settings) -> Schedule:
    """Rounds are then sized by the slow parameters, and the rows fill in the others."""
    if not problem.fast:
        return usual
    slow = len(problem.prior) - len(problem.fast)
    rows = min(1 + math.ceil(len(problem.fast) / _FAST_PARAMETERS_A_ROW), _MOST_ROWS)

    def runs(points: int, least: int) -> int:
        return max(math.ceil(points / rows), least)

    least_round = runs(usual.least_round, 2 * max(slow, 5))
    # Large rounds vary the fast parameters enough by themselves.
    wanted = max(settings.round_size or 0, least_round)
    return replace(
        usual,
        least=runs(usual.least, fewest_simulations(slow)),
        first=runs(usual.first, slow + 8),
        least_round=least_round,
        batch=runs(usual.batch, 60 * max(slow, 5)),
        cap=runs(usual.cap, 200 * max(slow, 5)),
        rows=max(round(rows * math.sqrt(least_round / wanted)), 2),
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
