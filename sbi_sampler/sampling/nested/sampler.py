"""Nested slice sampling of any target, for its evidence and weighted posterior samples."""

import logging
from numbers import Integral

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import derive_seed, generator
from sbi_sampler.core.target import Target
from sbi_sampler.core.tensorflow import running_on, start_tensorflow
from sbi_sampler.sampling.nested.bridge import sharpened_evidence
from sbi_sampler.sampling.nested.run import NestedRun
from sbi_sampler.sampling.nested.weights import Quadrature

log = logging.getLogger(__name__)

_MOST_DIMENSIONS = 100
_MOST_LIVE_POINTS = 20_000
_MOST_BRIDGE_DRAWS = 1_000_000
_MOST_STORED_NUMBERS = 2**28
_MOST_PRIOR_BATCHES = 1000
_MOST_GENERATIONS = 4096
_BATCH = 512


def nested_sample(
    target: Target,
    *,
    live_points: int | None = None,
    slices: int | None = None,
    bridge_draws: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> NestedRun:
    """Sample `target`. A log-likelihood that is not finite counts as a likelihood of zero.

    In d dimensions the defaults are max(500, 25 d) `live_points`, 3 d + 6 `slices` to make each
    new point, and 40 `bridge_draws` a live point to sharpen the evidence, of which 0 makes none.
    """
    dimensions = len(target.prior)
    if dimensions > _MOST_DIMENSIONS:
        raise SbiError(f"Nested sampling takes at most {_MOST_DIMENSIONS} parameters.")
    least, usual = max(50, 10 * dimensions), max(500, 25 * dimensions)
    live_points = _count("live_points", live_points, usual, least, _MOST_LIVE_POINTS)
    slices = _count("slices", slices, default_slices(dimensions), 1, 10_000)
    if bridge_draws != 0:
        bridge_draws = _count(
            "bridge_draws", bridge_draws, 40 * live_points, 1000, _MOST_BRIDGE_DRAWS
        )
    seed = _count("seed", seed, 0, 0, 2**63)
    if device not in ("auto", "cpu", "gpu"):
        raise SbiError(f"device must be auto, cpu or gpu, not {device!r}.")

    rng, likelihood = generator(seed, "nested"), _NormalLikelihood(target)
    normal, values, excluded = _draw_from_prior(likelihood, live_points, rng)
    rows = _climb(likelihood, normal, values, slices, derive_seed(seed, "slices"), device)
    normal, (values, birth, family) = rows[:, :-3], rows[:, -3:].T
    quadrature = Quadrature(values, birth, family.astype(int), len(excluded))
    best = classic = quadrature.log_z, quadrature.log_z_error
    if bridge_draws:
        bridged = sharpened_evidence(likelihood, normal, values, quadrature, bridge_draws, rng)
        best = _sharper(classic, bridged)
    return NestedRun(
        target.prior.names,
        target.prior.from_normal(normal),
        values,
        birth,
        quadrature.log_weights,
        *best,
        *classic,
        target.prior.from_normal(excluded),
        likelihood.evaluations,
    )


def default_slices(dimensions: int) -> int:
    return 3 * dimensions + 6


class _NormalLikelihood:
    """The log-likelihood of NumPy points in the space where the prior is a standard normal."""

    def __init__(self, target: Target) -> None:
        self.target, self.evaluations = target, 0

    def __call__(self, normal: Array) -> Array:
        batches = [self._batch(normal[i : i + _BATCH]) for i in range(0, len(normal), _BATCH)]
        self.evaluations += len(normal)
        return np.concatenate(batches)

    def _batch(self, normal: Array) -> Array:
        theta = self.target.prior.from_normal(normal)
        values = np.asarray(self.target.log_likelihood(theta), float)
        if values.shape != (len(normal),):
            raise SbiError(
                f"The log-likelihood of {len(normal)} points has shape {values.shape}. "
                "It must give one value for each row."
            )
        return np.where(np.isfinite(values), values, -np.inf)


def _draw_from_prior(
    likelihood: _NormalLikelihood, size: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """`size` points of some likelihood, their values, and the points of none drawn on the way."""
    shape = size, len(likelihood.target.prior)
    batches = min(_MOST_PRIOR_BATCHES, _MOST_STORED_NUMBERS // (size * shape[1]))
    points: list[Array] = []
    results, found = [], 0
    while found < size:
        if len(points) == batches:
            raise SbiError(
                f"The likelihood is zero or undefined at all but {found} of {batches * size} draws "
                "from the prior. Narrow the prior to where the likelihood is defined."
            )
        points.append(rng.standard_normal(shape))
        results.append(likelihood(points[-1]))
        found += int(np.isfinite(results[-1]).sum())
    normal, values = np.concatenate(points), np.concatenate(results)
    kept = np.flatnonzero(np.isfinite(values))[:size]
    return normal[kept], values[kept], np.delete(normal[: kept[-1] + 1], kept, axis=0)


def _climb(
    likelihood: _NormalLikelihood, normal: Array, values: Array, slices: int, seed: int, device: str
) -> Array:
    """Rows of position, log-likelihood, birth contour and family, in order of likelihood."""
    place = start_tensorflow(device)
    import tensorflow as tf

    from sbi_sampler.sampling.nested import loop as nested_loop

    target, half = likelihood.target, len(values) // 2
    if target.traceable:
        program = nested_loop.whole_program(target)
    else:
        program = nested_loop.stepwise_program(likelihood)
    first = np.column_stack([normal, values, np.full_like(values, -np.inf), range(len(values))])
    blocks, generations = [first], 0
    with running_on(place):
        live = nested_loop.first_live(normal, values, seed)
        while live.running:
            if generations >= min(_MOST_GENERATIONS, 2 * _MOST_STORED_NUMBERS // first.size):
                raise SbiError(
                    f"Nested sampling has not converged after {generations} halvings of the "
                    "prior's volume. Narrow the prior, or use fewer live points."
                )
            live, births = program(live, tf.constant(slices))
            blocks.extend(births.rows.numpy()[: int(births.generations)])
            generations += int(births.generations)
            likelihood.evaluations += int(births.ticks) * half if target.traceable else 0
    rows = np.concatenate(blocks)
    rows = rows[rows[:, -3] > rows[:, -2]]  # no point can be born above a flat top
    return rows[np.argsort(rows[:, -3], kind="stable")]


def _sharper(classic: tuple[float, float], bridged: tuple[float, float]) -> tuple[float, float]:
    if abs(classic[0] - bridged[0]) > 4 * np.hypot(classic[1], bridged[1]):
        log.warning(
            f"Two estimates of ln Z disagree: {classic[0]:.2f} by nested sampling and "
            f"{bridged[0]:.2f} by bridge sampling. Raise `slices` and `live_points`."
        )
    return min(classic, bridged, key=lambda estimate: estimate[1])


def _count(name: str, value: int | None, default: int, least: int, most: int) -> int:
    if value is None:
        return default
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise SbiError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)
