"""A stored problem under a narrower prior."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.prior_records import truncated
from sbi_sampler.core.priors import Prior
from sbi_sampler.simulation.problem import Problem

type _Triples = Sequence[Sequence[str]]
_ROUNDING = 1e-9  # a stored upper limit is a sum
_NEEDS_A_RUN = "A wider prior needs new simulations."


def with_narrower_prior(problem: Problem, limits: _Triples, gaussians: _Triples) -> Problem:
    """Each change is a parameter's name and two numbers, as they were typed."""
    marginals = dict(zip(problem.prior.names, problem.prior.marginals, strict=True))
    for flag, triples, change in (
        ("--gaussian", gaussians, _gaussian),
        ("--limit", limits, _limited),
    ):
        for name, first, second in _parsed(flag, triples, problem.prior):
            marginals[name] = change(f"{flag} {name}", marginals[name], first, second)
    prior = Prior(marginals)
    fiducial = problem.compression.fiducial.clip(prior.lower, prior.upper)
    return replace(
        problem, prior=prior, compression=replace(problem.compression, fiducial=fiducial)
    )


def _parsed(flag: str, triples: _Triples, prior: Prior) -> Iterator[tuple[str, float, float]]:
    seen = set()
    known = [name.replace("--", "/") for name in prior.names]
    any_case = {name.lower(): name for name in known}
    for text, *words in triples:
        name = text.replace("--", "/")
        # The chain of a Python run has this section before names that have none.
        for spelling in (name.lower(), name.lower().removeprefix("parameters/")):
            name = name if name in known else any_case.get(spelling, name)
        require_known(name, known, "a parameter that the run varied")
        if name in seen:
            raise SbiError(f"{flag} is given twice for {name}.")
        seen.add(name)
        try:
            first, second = np.asarray_chkfinite(words, float)
        except ValueError:
            raise SbiError(f"{flag} {name} needs two numbers, not {' '.join(words)}.") from None
        yield prior.names[known.index(name)], first, second


def _limited(label: str, marginal: Any, low: float, high: float) -> Any:
    lower, upper = marginal.support()
    if not low < high:
        raise SbiError(f"{label}: {low:g} is not below {high:g}.")
    if max(lower - low, high - upper) > _ROUNDING * _width(marginal):
        raise SbiError(f"{label} goes beyond the stored [{lower:g}, {upper:g}]. {_NEEDS_A_RUN}")
    if (cut := truncated(marginal, max(low, lower), min(high, upper))) is None:
        raise SbiError(f"{label}: the prior has no weight in that range.")
    return cut


def _gaussian(label: str, marginal: Any, mean: float, sigma: float) -> Any:
    lower, upper = marginal.support()
    slack = _ROUNDING * _width(marginal)
    if not (sigma > 0 and lower - slack <= mean <= upper + slack):
        raise SbiError(f"{label} needs a mean in [{lower:g}, {upper:g}] and a sigma above 0.")
    gaussian = stats.truncnorm((lower - mean) / sigma, (upper - mean) / sigma, mean, sigma)
    if _width(gaussian) > 1.01 * _width(marginal):
        raise SbiError(f"{label} is wider than the stored prior. {_NEEDS_A_RUN}")
    return gaussian


def _width(marginal: Any) -> float:
    return float(np.ptp(marginal.interval(0.68)))
