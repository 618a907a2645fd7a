"""Space-filling designs."""

import warnings

import numpy as np
from scipy.spatial import KDTree

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # for `imp`
    from pyDOE2 import lhs


def latin_hypercube(prior: Prior, size: int, rng: np.random.Generator) -> Array:
    """A centred maximin Latin hypercube, mapped through the prior's inverse CDF."""
    return prior.from_unit(maximin_hypercube(len(prior), size, rng))


def hypercube_with_rows(
    prior: Prior, size: int, rows: int, fast: Array, rng: np.random.Generator
) -> Array:
    """With several `rows` for each point, which differ in the `fast` columns, it has three axes."""
    points = latin_hypercube(prior, size, rng)
    if rows == 1:
        return points
    points = np.repeat(points, rows, axis=0)
    points[:, fast] = latin_hypercube(prior, size * rows, rng)[:, fast]
    return points.reshape(size, rows, -1)


def maximin_hypercube(dimensions: int, size: int, rng: np.random.Generator) -> Array:
    """Of several centred hypercubes, the one whose closest two points are farthest apart.

    pyDOE's own maximin holds every pairwise distance; a tree needs memory only per point.
    """
    tries = int(np.clip(20_000 // size, 3, 50))
    cubes = (
        lhs(dimensions, samples=size, criterion="center", random_state=int(seed))
        for seed in rng.integers(2**31, size=tries)
    )
    return max(cubes, key=closest_distance)


def closest_distance(points: Array) -> float:
    tree = KDTree(points)
    # A bound from a few points prunes the search from all the others.
    bound = tree.query(points[:256], k=2)[0][:, 1].min()
    if len(points) <= 256:
        return float(bound)
    return float(min(bound, tree.query(points, k=2, distance_upper_bound=bound)[0][:, 1].min()))
