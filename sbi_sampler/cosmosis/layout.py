"""Where a pipeline keeps its data vectors. It is found once, and kept in the store."""

from dataclasses import asdict, dataclass
from typing import Any

from sbi_sampler.cosmosis.running import Key


@dataclass(frozen=True)
class Part:
    """One data set. `terms` are the likelihoods that it replaces.

    With a `simulation`, read after module number `simulated_by`, the user's noise is used.
    Otherwise the noise is Gaussian. `data` and `covariance` are None if a module keeps them itself.
    """

    name: str
    size: int
    terms: tuple[str, ...] = ()
    theory: tuple[Key, ...] = ()
    data: Key | None = None
    covariance: Key | None = None
    simulation: Key | None = None
    simulated_by: int = -1


@dataclass(frozen=True)
class Layout:
    """`other_terms` are likelihoods with no data vector. Modules from `redraw_from` add noise."""

    parts: tuple[Part, ...]
    other_terms: tuple[str, ...]
    redraw_from: int | None = None
    draws: int = 0

    @property
    def is_declared(self) -> bool:
        return all(part.simulation is None for part in self.parts)

    @property
    def has_theory(self) -> bool:
        return all(part.theory for part in self.parts)

    @property
    def slices(self) -> list[slice]:
        ends = [
            sum(part.size for part in self.parts[:count]) for count in range(len(self.parts) + 1)
        ]
        return list(map(slice, ends[:-1], ends[1:]))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Layout":
        parts = tuple(Part(**_with_tuples(part)) for part in fields["parts"])
        return cls(**{**_with_tuples(fields), "parts": parts})


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(item) for name, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list | tuple) else value
