"""Which two-point values make up a data vector: scale cuts and angular bins."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.correlation_functions import ARCMIN

STATISTICS = ("xip", "xim")

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


@dataclass(frozen=True)
class Window:
    """A measured power is `weight @ C(ell)`."""

    ell: Array
    weight: Array


@dataclass(frozen=True)
class Layout:
    """One entry for each point. Bins count from 0.

    For xi+/-, `statistic` indexes `STATISTICS` and angles are in arcminutes. For other data,
    `statistic` is 0 and `angle` is a multipole or the number of a mode.
    """

    statistic: Array
    bin1: Array
    bin2: Array
    angle: Array
    edges: Array | None = None  # [point, lower or upper]
    windows: Array | None = None  # of `Window`


@dataclass(frozen=True)
class Measurement:
    """A survey's points and their covariance. A mock survey has no `data`."""

    layout: Layout
    covariance: Array
    data: Array | None

    def with_layout(self, **changes: Array) -> Measurement:
        return replace(self, layout=replace(self.layout, **changes))


def keep_points(measurement: Measurement, keep: Array) -> Measurement:
    columns, data = vars(measurement.layout), measurement.data
    layout = Layout(**{name: old[keep] for name, old in columns.items() if old is not None})
    covariance = measurement.covariance[np.ix_(keep, keep)]
    return Measurement(layout, covariance, None if data is None else data[keep])


def with_logarithmic_bins(layout: Layout, low: float, high: float, count: float) -> Layout:
    """Give each point the edges of the bin that holds its angle."""
    if not (0 < low < high and count >= 1 and count == int(count)):
        raise SbiError("log_bins must be the lowest edge, the highest edge and a number of bins.")
    edges = np.geomspace(low, high, int(count) + 1)
    index = np.searchsorted(edges, layout.angle) - 1
    places = np.column_stack([layout.statistic, layout.bin1, layout.bin2, index])
    if index.min() < 0 or index.max() >= count or len(np.unique(places, axis=0)) < len(index):
        raise SbiError(
            f"The data's angles do not fall one each into {count:g} logarithmic bins from {low:g} "
            f"to {high:g} arcminutes. Check log_bins."
        )
    return replace(layout, edges=np.column_stack([edges[index], edges[index + 1]]))


def angular_nodes(layout: Layout, bin_average: bool) -> tuple[Array, Array]:
    """Angles in radians and weights, `[point, node]`, whose weighted sum gives each point.

    A bin is averaged with weight theta, as the number of galaxy pairs grows.
    """
    if not bin_average:
        return layout.angle[:, None] * ARCMIN, np.ones((len(layout.angle), 1))
    if layout.edges is None:
        raise SbiError(
            "Bin averaging needs bin edges, and the data have no ANGLEMIN and ANGLEMAX columns "
            "or top-hat windows. Set log_bins to the lowest edge, the highest edge and the number "
            "of bins, or set bin_average = F."
        )
    low, high = layout.edges.T[:, :, None] * ARCMIN
    theta = low * (high / low) ** ((_NODES + 1) / 2)
    weights = _WEIGHTS * theta**2
    return theta, weights / weights.sum(axis=1, keepdims=True)


def check_coverage(layout: Layout, angles: Array, theta: Array, bins: int) -> None:
    """Refuse data that a theory on `theta`, with so many redshift bins, cannot predict."""
    if angles.min() < theta[0] or angles.max() > theta[-1]:
        raise SbiError(
            f"The data span {angles.min() / ARCMIN:.3g} to {angles.max() / ARCMIN:.4g} arcminutes, "
            f"but the theory only {theta[0] / ARCMIN:.3g} to {theta[-1] / ARCMIN:.4g}. "
            "Cut the scales outside."
        )
    check_bins(layout, bins)


def check_bins(layout: Layout, bins: int) -> None:
    if max(layout.bin1.max(), layout.bin2.max()) >= bins:
        raise SbiError(f"The data have more redshift bins than the theory's {bins}.")


def theory_vector(layout: Layout, nodes: tuple[Array, Array], theta: Array, xi: Array) -> Array:
    """The points of `layout`, from `xi[statistic, bin, bin, theta]` with `theta` in radians."""
    angles, weights = nodes
    check_coverage(layout, angles, theta, xi.shape[1])
    distinct, index = np.unique(angles, return_inverse=True)
    values = CubicSpline(np.log(theta), xi, axis=-1)(np.log(distinct))
    per_point = values[layout.statistic, layout.bin1, layout.bin2]
    return (np.take_along_axis(per_point, index.reshape(angles.shape), 1) * weights).sum(axis=1)
