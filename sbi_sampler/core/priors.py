"""Priors that are a product of one-dimensional SciPy distributions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.linalg import moments

# SciPy's quantiles hold out to this many sigmas. Further out, the density is integrated.
_CORE = 7.0
_STEP = 0.002
_NORMAL_GRID = np.linspace(-_CORE, _CORE, round(2 * _CORE / _STEP) + 1)
_REACH = 14.0  # e-folds, to where float64 no longer resolves a Gaussian's log-density
_OUTWARDS = np.expm1(np.arange(0, _REACH, 2 * _STEP))
_INWARDS = np.exp(-np.arange(0.1, 37, 0.1))


class Prior:
    """The prior of d named, independent parameters.

    Parameters
    ----------
    marginals
        By name, a frozen continuous SciPy distribution, or ``(lower, upper)`` for a flat prior, in
        the parameter's own units. Their order is that of the columns of every array.

    Attributes
    ----------
    names, marginals
        The d names, and a SciPy distribution for each.
    lower, upper
        The ends of each support, of shape (d,). They may be infinite.
    mean, std
        Of shape (d,). They leave out the tails beyond 3.5 sigma, so they are always finite.

    Raises
    ------
    SbiError
        If there is no parameter, or a marginal is of neither kind.
    """

    def __init__(self, marginals: Mapping[str, Any]) -> None:
        if not marginals:
            raise SbiError("There is no varied parameter to infer.")
        self.names = list(marginals)
        self.marginals = [_distribution(name, value) for name, value in marginals.items()]
        self.lower, self.upper = np.array([m.support() for m in self.marginals], float).T
        quantiles = np.array([_normal_quantiles(m) for m in self.marginals])
        self._knots = [_knots(*pair) for pair in zip(self.marginals, quantiles, strict=True)]
        self._lines = _Lines(self._knots)
        weights = stats.norm.pdf(_NORMAL_GRID) * (np.abs(_NORMAL_GRID) < 3.5)
        self.mean, self.std = moments(quantiles.T, weights)

        # A parameter whose prior is about flat in its logarithm is modelled in its logarithm.
        low, median, high = self.from_normal(np.outer([-2.0, 0.0, 2.0], np.ones(len(self))))
        self._is_scale = (self.lower > 0) & (high - median > 3 * (median - low))
        self._centre, self._spread = moments(self._warp(quantiles.T), weights)

    def __len__(self) -> int:
        return len(self.names)

    def log_prob(self, theta: Array) -> Array:
        """Evaluate the natural logarithm of the normalised density.

        Parameters
        ----------
        theta
            Points of shape (n, d), in the parameters' own units.

        Returns
        -------
        Array
            Of shape (n,), and -inf outside the support.
        """
        return np.sum([m.logpdf(x) for m, x in zip(self.marginals, theta.T, strict=True)], axis=0)

    def from_unit(self, unit: Array) -> Array:
        """Map points in the unit cube onto the prior, by each inverse CDF.

        Parameters
        ----------
        unit
            Probabilities from 0 to 1, of shape (n, d).

        Returns
        -------
        Array
            Points of shape (n, d), in the parameters' own units.
        """
        return np.column_stack([m.ppf(u) for m, u in zip(self.marginals, unit.T, strict=True)])

    def from_normal(self, normal: Tensor) -> Tensor:
        """Map standard normal points onto the prior, by a table that is quick for any shape.

        Parameters
        ----------
        normal
            Of shape (n, d), in sigmas, which may be far out in the tails. A float64 TensorFlow
            tensor gives a tensor.

        Returns
        -------
        Array
            Points of shape (n, d), in the parameters' own units.
        """
        return self._lines(normal)

    def to_normal(self, theta: Array) -> Array:
        """Map points to where the prior is a standard normal: the inverse of `from_normal`.

        Parameters
        ----------
        theta
            Points of shape (n, d), in the parameters' own units.

        Returns
        -------
        Array
            Of shape (n, d), in sigmas. A value outside the support is taken at its edge.
        """
        pairs = zip(theta.T, self._knots, strict=True)
        return np.column_stack([np.interp(x, values, normal) for x, (normal, values) in pairs])

    def contains(self, theta: Array) -> Array:
        """Find the points that lie between `lower` and `upper`, or on them.

        Parameters
        ----------
        theta
            Points of shape (..., d), in the parameters' own units.

        Returns
        -------
        Array
            Booleans of shape (...).
        """
        return np.all((self.lower <= theta) & (theta <= self.upper), axis=-1)

    def standardise(self, theta: Tensor) -> Tensor:
        """Remove the units, so that the prior has about zero mean and unit variance.

        A positive parameter whose prior is about flat in its logarithm is taken in its logarithm.

        Parameters
        ----------
        theta
            Points of shape (n, d), in the parameters' own units. A float64 TensorFlow tensor
            gives a tensor.

        Returns
        -------
        Array
            Dimensionless, of shape (n, d).
        """
        return (self._warp(theta) - self._centre) / self._spread

    @property
    def logarithmic_bends(self) -> Array:
        """For a positive parameter with a wide range, the b for which it is about 1 + b x.

        Here x is its standardised value. Other parameters have 0.
        """
        is_wide = (self.lower > 0) & (self.upper > 3 * self.lower) & ~self._is_scale
        return is_wide * self.std / np.where(is_wide, self.mean, 1.0)

    def require_inside(self, theta: Array, what: str) -> None:
        """Refuse a point that lies outside the prior.

        Parameters
        ----------
        theta
            One point of shape (d,), in the parameters' own units.
        what
            The start of the message, such as ``"The start value"``.

        Raises
        ------
        SbiError
            Naming the first parameter that is out of range.
        """
        for name, value, low, high in zip(self.names, theta, self.lower, self.upper, strict=True):
            if not low <= value <= high:
                raise SbiError(
                    f"{what} {name} = {value:g} is outside its prior [{low:g}, {high:g}]."
                )

    def _warp(self, theta: Tensor) -> Tensor:
        if not self._is_scale.any():
            return theta
        xp, lower = namespace_of(theta), np.where(self._is_scale, self.lower, 1.0)
        # Simulations made under a wider prior can lie below this one, and even below zero.
        logs = xp.log(xp.maximum(theta, lower)) + xp.minimum(theta / lower - 1, 0.0)
        return xp.where(self._is_scale, logs, theta)


class _Lines:
    """Straight lines through each parameter's knots, which may be uneven and may jump.

    A search would be slow in TensorFlow, so a fixed grid of cells, even in the core and
    logarithmic beyond, says where to start a short one.
    """

    def __init__(self, knots: list[tuple[Array, Array]]) -> None:
        tail = _CORE * np.exp(np.arange(_STEP, _REACH, _STEP))
        cells = np.concatenate([-tail[::-1], _NORMAL_GRID, tail])
        self._middle, self._end = len(cells) // 2, tail[-1]
        firsts = np.array([np.searchsorted(z, cells, "right") - 1 for z, _ in knots]).clip(0)
        depth = int(np.diff(firsts).max()).bit_length()
        self._strides = [2**power for power in reversed(range(depth))]

        padding = (0, 2**depth)  # so that no search runs on into the next parameter
        normals = [np.pad(z, padding, constant_values=2 * self._end) for z, _ in knots]
        self._normal = np.concatenate(normals)
        self._values = np.concatenate([np.pad(x, padding, "edge") for _, x in knots])
        self._firsts = (firsts + np.cumsum([0, *map(len, normals[:-1])])[:, None]).ravel()
        self._offsets = len(cells) * np.arange(len(knots))
        run = np.diff(self._normal)
        self._slopes = np.diff(self._values) / np.where(run > 0, run, np.inf)

    def __call__(self, normal: Tensor) -> Tensor:
        xp = namespace_of(normal)
        normal = xp.clip(normal, -self._end, self._end)
        beyond = xp.log(xp.maximum(normal, _CORE) / xp.maximum(-normal, _CORE))
        cell = xp.astype((xp.clip(normal, -_CORE, _CORE) + beyond) / _STEP + self._middle, np.int64)
        index = xp.take(self._firsts, xp.clip(cell, 0, 2 * self._middle) + self._offsets)
        for stride in self._strides:
            index += stride * xp.astype(xp.take(self._normal, index + stride) <= normal, np.int64)
        run = xp.maximum(normal - xp.take(self._normal, index), 0.0)
        values = xp.take(self._values, index) + run * xp.take(self._slopes, index)
        return xp.minimum(values, xp.take(self._values, index + 1))


def histogram_edges(marginal: Any) -> Array:
    """Where the density of `marginal` steps. There are none unless it is a histogram."""
    family = getattr(marginal, "dist", marginal)
    if not isinstance(family, stats.rv_histogram):
        return np.empty(0)
    edges, (low, high) = family._hbins, marginal.support()
    scale = (high - low) / (edges[-1] - edges[0])
    return edges * scale + (low - edges[0] * scale)


def tail_points(marginal: Any, start: float, end: float) -> Array:
    """Points from `start` towards the `end` of the support, close enough to follow `marginal`."""
    kind = type(getattr(marginal, "dist", marginal))
    if all(getattr(kind, n, None) is getattr(stats.rv_continuous, n) for n in ("_pdf", "_logpdf")):
        return np.array([start])  # SciPy differentiates its CDF, which out here is only rounding
    scale = np.copysign(start - marginal.ppf(0.5), end - start)
    points = [start + scale * _OUTWARDS, histogram_edges(marginal)]
    if np.isfinite(end):
        points.append(end + (start - end) * _INWARDS)
    found = np.unique(np.concatenate(points))
    found = found[(min(start, end) < found) & (found < max(start, end))]
    return np.append(start, found if start < end else found[::-1])


def _knots(marginal: Any, quantiles: Array) -> tuple[Array, Array]:
    """Standard normal values, and those of `marginal` with the same tails. A gap is a jump."""
    edges, (low, high) = histogram_edges(marginal), marginal.support()
    edges = edges[(quantiles[0] < edges) & (edges < quantiles[-1])]
    below, above = _tail(marginal, quantiles[0], low), _tail(marginal, quantiles[-1], high)
    normal = [-below[0], _NORMAL_GRID, special.ndtri(marginal.cdf(edges)), above[0]]
    values = [below[1], quantiles, edges, above[1]]
    return np.sort(np.concatenate(normal)), np.sort(np.concatenate(values))


def _tail(marginal: Any, start: float, end: float) -> tuple[Array, Array]:
    """Sigmas and values beyond the core, with the density taken as exponential between points."""
    points = tail_points(marginal, start, end)
    near, far = points[:-1], points[1:]
    with np.errstate(all="ignore"):
        ends = marginal.logpdf(np.nextafter([near, far], [far, near]))
        masses = ends.max(axis=0) + np.log(abs(far - near) * special.exprel(-np.ptp(ends, axis=0)))
        beyond = np.logaddexp.accumulate(np.where(np.isfinite(masses), masses, -np.inf)[::-1])[::-1]
        sigmas = -special.ndtri_exp(beyond[1:] - beyond[:1] + special.log_ndtr(-_CORE))
    is_reached = sigmas < _CORE * np.exp(_REACH)
    return sigmas[is_reached], near[1:][is_reached]


def _distribution(name: str, value: Any) -> Any:
    if hasattr(value, "ppf") and hasattr(value, "logpdf"):
        return value
    if np.shape(value) == (2,) and np.isfinite(value).all() and value[0] < value[1]:
        return stats.uniform(value[0], value[1] - value[0])
    raise SbiError(
        f"The prior of {name} must be (lower, upper) or a continuous SciPy distribution."
    )


def _normal_quantiles(marginal: Any) -> Array:
    tail = special.ndtr(-np.abs(_NORMAL_GRID))
    quantiles = np.where(_NORMAL_GRID < 0, marginal.ppf(tail), marginal.isf(tail))
    return np.clip(quantiles, *marginal.support())
