"""A prior as plain data, so that a store describes itself without a pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior

_FAMILIES = ("uniform", "truncnorm", "truncexpon", "loguniform")
_TABLE_CELLS = 4000


def prior_to_record(prior: Prior) -> dict[str, Any]:
    return {name: _record(m) for name, m in zip(prior.names, prior.marginals, strict=True)}


def prior_from_record(record: Mapping[str, Any]) -> Prior:
    return Prior({name: _marginal(name, fields) for name, fields in record.items()})


def tabulated(edges: Any, heights: Any) -> Any:
    """A histogram as a frozen distribution, without its empty ends."""
    first, last = np.flatnonzero(heights)[[0, -1]]
    histogram = np.asarray(heights)[first : last + 1], np.asarray(edges)[first : last + 2]
    return stats.rv_histogram(histogram, density=True).freeze()


def truncated(marginal: Any, low: float, high: float) -> Any:
    """`marginal` cut to a range."""
    if marginal.dist.name == "uniform":
        return stats.uniform(low, high - low)
    return tabulated(*_table(marginal, low, high))


def _table(marginal: Any, low: float, high: float) -> tuple[Any, Any]:
    by_mass = marginal.ppf(np.linspace(marginal.cdf(low), marginal.cdf(high), _TABLE_CELLS // 2))
    edges = np.union1d(np.linspace(low, high, _TABLE_CELLS // 2), by_mass[1:-1].clip(low, high))
    return edges, marginal.pdf((edges[1:] + edges[:-1]) / 2)


def _record(marginal: Any) -> dict[str, Any]:
    if marginal.dist.name in _FAMILIES and not marginal.kwds:
        return {"family": marginal.dist.name, "arguments": [float(a) for a in marginal.args]}
    edges, heights = _table(marginal, *marginal.support())
    return {"family": "table", "edges": edges.tolist(), "heights": heights.tolist()}


def _marginal(name: str, fields: Mapping[str, Any]) -> Any:
    if fields["family"] == "table":
        return tabulated(fields["edges"], fields["heights"])
    if fields["family"] not in _FAMILIES:
        raise SbiError(f"The stored prior of {name} is of an unknown kind.")
    return getattr(stats, fields["family"])(*fields["arguments"])
