"""What goes to a simulator and what comes back."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from sbi_sampler.core.arrays import Array

type Recipe = Callable[[Any], Simulator]

_SMALLEST_PENALTY = 5e8
_ALWAYS_A_PENALTY = 1e20


def is_log_zero(value: float) -> bool:
    """Whether the log-likelihood `value` is not finite, or is a huge penalty that stands for -inf.

    A chi2 can be as large, but it is not a round number. Ordinary terms may be added to a penalty.
    """
    if not -_ALWAYS_A_PENALTY < value < np.inf:
        return True
    return value < -_SMALLEST_PENALTY and any(
        abs(rounded / value - 1) < tolerance
        for rounded, tolerance in (
            (-(10.0 ** round(np.log10(-value))), 1e-4),
            (float(f"{value:.3g}"), 1e-7),
        )
    )


@dataclass(frozen=True, slots=True)
class Request:
    """Each row of `fast` differs from `theta` only in parameters that skip the slow modules."""

    index: int
    theta: Array
    seed: int
    fast: Array | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    """One run of a simulator.

    `theory` is the noise-free vector and `draws` holds noisy vectors as rows; either can be absent.
    `other_terms` is the log-likelihood of whatever is not simulated. `mismatch` is the pipeline's
    log-likelihood of the simulated data less that of the Gaussian that it declares.
    `lost` marks a failure of the machine or the set-up, which says nothing about the model.
    `fast` has the points and outcomes of the request's further rows.
    """

    theory: Array | None = None
    draws: Array | None = None
    derived: Array = field(default_factory=lambda: np.empty(0))
    other_terms: float = 0.0
    mismatch: float = 0.0
    failure: str | None = None
    lost: bool = False
    seconds: float = 0.0
    fast: Sequence[tuple[Array, Outcome]] = ()

    def rows(self, theta: Array) -> list[tuple[Array, Outcome]]:
        """This outcome, whose point is `theta`, and the `fast` ones."""
        return [(theta, self), *self.fast]

    def changed(self, change: Callable[[Outcome], Outcome]) -> Outcome:
        """With the `change` made to each of its rows, in order."""
        return replace(change(self), fast=[(theta, change(row)) for theta, row in self.fast])

    def checked(self) -> Outcome:
        """This outcome, or a failure if it is not finite or its likelihood is zero."""
        if any(v is not None and not np.isfinite(v).all() for v in (self.theory, self.draws)):
            return Outcome(failure="the data vector is not finite", seconds=self.seconds)
        if is_log_zero(self.other_terms) or is_log_zero(self.mismatch):
            return Outcome(failure="the likelihood is zero or not finite", seconds=self.seconds)
        return self


@dataclass(frozen=True, slots=True)
class Batch:
    """Requests planned together. `purpose` is unique within a round."""

    round: int
    purpose: str
    requests: Sequence[Request]


# It yields each batch that it needs, and is resumed once the outcomes are in the store.
type Plan[T] = Generator[Batch, None, T]
type Simulator = Callable[[Request], Outcome]
type Receiver = Callable[[Request, Outcome], None]


class Executor(Protocol):
    """Runs requests in any order.

    Outcomes go to a receiver, and are not returned, so that they are stored as they finish even
    while this process is busy with a simulation of its own.
    """

    def submit(self, requests: Sequence[Request], receive: Receiver) -> None:
        """Returns at once."""

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        """Returns when every outcome has been received, or as soon as `until` holds."""

    def close(self) -> None:
        """Stop any processes that it started."""


class SerialExecutor(Executor):
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._waiting: deque[tuple[Request, Receiver]] = deque()

    def submit(self, requests: Sequence[Request], receive: Receiver) -> None:
        self._waiting += [(request, receive) for request in requests]

    def wait(self, until: Callable[[], bool] = lambda: False) -> None:
        while self._waiting and not until():
            request, receive = self._waiting.popleft()
            receive(request, self._simulator(request))

    def close(self) -> None:
        self._waiting.clear()


def outcomes_of(executor: Executor, requests: Sequence[Request]) -> list[Outcome]:
    """In order and without fast rows, for runs that are not to be stored."""
    requests = [replace(request, fast=None) for request in requests]
    found: dict[int, Outcome] = {}
    executor.submit(requests, lambda request, outcome: found.update({request.index: outcome}))
    executor.wait()
    return [found[request.index] for request in requests]
