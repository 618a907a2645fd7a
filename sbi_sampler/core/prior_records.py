"""A prior as plain data, so that a store describes itself without a pickle."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior, histogram_edges, tail_points

_TABLE_CELLS = 4000
_TAIL = 1e-12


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
    """`marginal` cut to the range from `low` to `high` in its support, or None if that is empty."""
    if not low < high:
        return None
    if family := _stock_family(marginal):
        placing = dict(zip(("loc", "scale"), marginal.args[family.numargs :], strict=False))
        loc, scale = ((placing | marginal.kwds).get(*pair) for pair in (("loc", 0), ("scale", 1)))
        ends = (low - loc) / scale, (high - loc) / scale
        match family.name:  # a table would end where the density underflows
            case "uniform":
                return stats.uniform(low, high - low)
            case "norm" | "truncnorm":
                return stats.truncnorm(*ends, loc, scale)
            case "expon" | "truncexpon":
                return stats.truncexpon((high - low) / scale, low, scale)
            case "loguniform":
                return stats.loguniform(*ends, loc, scale)
    edges, heights = _table(marginal, low, high)
    return tabulated(edges, heights) if heights.any() else None


def _table(marginal: Any, low: float, high: float) -> tuple[Any, Any]:
    """A histogram keeps its own cells, and so its gaps."""
    edges = histogram_edges(marginal)
    if not len(edges):
        edges = _fine_edges(marginal, low, high)
    edges = np.union1d(edges[(low < edges) & (edges < high)], [low, high])
    edges = edges[np.isfinite(edges)]
    with np.errstate(all="ignore"):
        logs = marginal.logpdf((edges[1:] + edges[:-1]) / 2)
    is_held = np.isfinite(logs)
    return edges, np.exp(np.where(is_held, logs - max(logs[is_held], default=0), -np.inf))


def _fine_edges(marginal: Any, low: float, high: float) -> Any:
    first, last = marginal.ppf([_TAIL, 1 - _TAIL]).clip(low, high)
    masses = np.linspace(marginal.cdf(low), marginal.cdf(high), _TABLE_CELLS // 2)[1:-1]
    edges = [marginal.ppf(masses), np.linspace(first, last, _TABLE_CELLS // 2)]
    edges += [tail_points(marginal, first, low), tail_points(marginal, last, high)]
    return np.concatenate(edges)


def _record(marginal: Any) -> dict[str, Any]:
    if family := _stock_family(marginal):
        record = {"family": family.name, "arguments": [float(a) for a in marginal.args]}
        keywords = {name: float(value) for name, value in marginal.kwds.items()}
        return record | ({"keywords": keywords} if keywords else {})
    edges, heights = _table(marginal, *marginal.support())
    return {"family": "table", "edges": edges.tolist(), "heights": heights.tolist()}


def _stock_family(marginal: Any) -> Any:
    """None unless it is one that SciPy knows by name."""
    family = getattr(marginal, "dist", None)
    return family if family and type(family) is type(_family(family.name)) else None


def _marginal(name: str, fields: Mapping[str, Any]) -> Any:
    if fields["family"] == "table":
        return tabulated(fields["edges"], fields["heights"])
    if not (family := _family(fields["family"])):
        raise SbiError(f"The stored prior of {name} is of an unknown kind.")
    return family(*fields["arguments"], **fields.get("keywords", {}))


def _family(name: str) -> Any:
    family = getattr(stats, name, None)
    return family if isinstance(family, stats.rv_continuous) else None
