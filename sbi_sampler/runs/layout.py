"""Where a pipeline keeps its data vectors. It is found once, and kept in the store."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise
from typing import Any

type Key = tuple[str, str]


@dataclass(frozen=True)
class Part:
    """One data set. `terms` are the likelihoods that it stands for.

    Each role lists the keys to join, read after module number `read_after`. `data` and
    `covariance` list none if a module keeps them itself, and `inverse_covariance` lists some only
    if it is not the inverse of `covariance`. With a `simulation`, read after module number
    `simulated_by`, the user's noise is used. Otherwise the noise is Gaussian.
    """

    name: str
    size: int
    read_after: int
    terms: tuple[str, ...] = ()
    theory: tuple[Key, ...] = ()
    data: tuple[Key, ...] = ()
    covariance: tuple[Key, ...] = ()
    inverse_covariance: tuple[Key, ...] = ()
    simulation: tuple[Key, ...] = ()
    simulated_by: int = -1


@dataclass(frozen=True)
class Layout:
    """`other_terms` are likelihoods with no data vector.

    Further draws rerun the modules from number `redraw_from`. With `redraws_by_method`, that one
    is a `GaussianLikelihood`, and only its `simulate_data_vector` is called.
    """

    parts: tuple[Part, ...]
    other_terms: tuple[str, ...]
    redraw_from: int | None = None
    redraws_by_method: bool = False
    draws: int = 0

    @property
    def simulated(self) -> list[Part]:
        return [part for part in self.parts if part.simulation]

    @property
    def is_declared(self) -> bool:
        return not self.simulated

    @property
    def has_theory(self) -> bool:
        return all(part.theory for part in self.parts)

    @property
    def last_simulator(self) -> int:
        return max(part.simulated_by for part in self.parts)

    @property
    def slices(self) -> list[slice]:
        ends = accumulate((part.size for part in self.parts), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Layout:
        parts = tuple(Part(**_with_tuples(part)) for part in fields["parts"])
        return cls(**{**_with_tuples(fields), "parts": parts})


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(item) for name, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Speeds:
    """The `fast` parameters reach none of the `slow_modules`. The rest take a `share` of a run."""

    fast: Sequence[int] = ()
    slow_modules: Sequence[int] = ()
    share: float = 1.0


@dataclass(frozen=True)
class Agreement:
    """A declared Gaussian against the pipeline's log-likelihood, at `points` distinct points.

    `spread` is the range of their difference, and `is_constant` says that it is only rounding.
    `student_t` holds the power and scale of a likelihood that is a Student-t in the chi2.
    """

    points: int
    spread: float
    is_constant: bool
    covariance_varies: bool
    student_t: tuple[float, float] | None = None
