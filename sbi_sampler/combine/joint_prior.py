"""One prior over the parameters of two runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import column_name
from sbi_sampler.core.options import suggestion
from sbi_sampler.core.prior_records import truncated
from sbi_sampler.core.priors import Prior
from sbi_sampler.runs.named_run import NamedRun

_QUANTILES = np.linspace(0.01, 0.99, 50)
_SAME_MASS = 2e-3  # tabulated priors are no more exact
_NO_MASS = 1e-9


@dataclass(frozen=True)
class JointPrior:
    """`columns` gives each run's parameters in its own order. `narrowed` are some `shared` ones."""

    prior: Prior
    columns: Sequence[list[int]]
    shared: list[str]
    narrowed: list[str]

    def of_run(self, number: int) -> Prior:
        names, marginals = self.prior.names, self.prior.marginals
        return Prior({names[column]: marginals[column] for column in self.columns[number]})


def joint_prior(first: NamedRun, second: NamedRun, separate: Sequence[str] = ()) -> JointPrior:
    """Names in both runs are shared, unless they match a pattern in `separate`."""
    priors = first.model.prior, second.model.prior
    names = [list(map(column_name, prior.names)) for prior in priors]
    in_both = [name for name in names[0] if name in names[1]]
    apart = {name for pattern in separate for name in _matches(pattern, in_both)}
    shared = [name for name in in_both if name not in apart]
    if not shared:
        raise SbiError(
            f"{first.label} and {second.label} share no parameter, so they cannot be in tension. "
            f"One varies {_listed(names[0])}, and the other {_listed(names[1])}."
        )
    marginals: dict[str, Any] = {}
    narrowed = []
    for number, prior in enumerate(priors):
        names[number] = [f"{n}.{number + 1}" if n in apart else n for n in names[number]]
        for name, marginal in zip(names[number], prior.marginals, strict=True):
            if name in marginals:
                marginal, is_narrowed = _common(name, marginals[name], marginal)
                narrowed += [name] * is_narrowed
            marginals[name] = marginal
    columns = [[list(marginals).index(name) for name in own] for own in names]
    return JointPrior(Prior(marginals), columns, shared, narrowed)


def _matches(pattern: str, names: list[str]) -> list[str]:
    if found := [name for name in names if fnmatchcase(name, column_name(pattern))]:
        return found
    hint = suggestion(pattern.lower(), [name.replace("--", "/") for name in names])
    raise SbiError(f"`{pattern}` is not a parameter that both runs vary. {hint}")


def _common(name: str, first: Any, second: Any) -> tuple[Any, bool]:
    """Their overlap, if they have one shape there, and whether it is narrower than either."""
    (low_1, high_1), (low_2, high_2) = first.support(), second.support()
    low, high = max(low_1, low_2), min(high_1, high_2)
    masses = [marginal.cdf(high) - marginal.cdf(low) for marginal in (first, second)]
    if not min(masses) > _NO_MASS:
        raise SbiError(f"The two priors of {name} do not overlap.")
    points = first.ppf(first.cdf(low) + masses[0] * _QUANTILES)
    if np.abs((second.cdf(points) - second.cdf(low)) / masses[1] - _QUANTILES).max() > _SAME_MASS:
        raise SbiError(
            f"The two priors of {name} differ in shape. Give both runs one prior, for which "
            "`cosmosis-sbi infer` needs no new simulations if it is the narrower, or make the "
            "parameter `separate`."
        )
    is_narrowed = bool(min(masses) < 1 - _SAME_MASS)
    for marginal, ends in ((first, (low_1, high_1)), (second, (low_2, high_2))):
        if ends == (low, high):
            return marginal, is_narrowed
    low, high = np.where(np.isfinite([low, high]), [low, high], first.interval(1 - _NO_MASS**1.5))
    return truncated(first, low, high), is_narrowed


def _listed(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
