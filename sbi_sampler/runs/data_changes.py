"""A stored problem and its simulations, for another observation or fewer data points."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.matrix_file import read_vector
from sbi_sampler.runs.layout import Layout
from sbi_sampler.runs.manifest import stored_covariances, stored_layout
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Outcome
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import varies

log = logging.getLogger(__name__)

_RANGE = re.compile(r"([0-9]+)(?:-([0-9]+))?")


def kept_points(size: int, keep: Sequence[str], drop: Sequence[str], mask: Path | None) -> Array:
    """Whether each stored point passes every cut."""
    kept = ~_named_points(size, drop, "--drop")
    if keep:
        kept &= _named_points(size, keep, "--keep")
    if mask:
        values = read_vector(mask)
        if not np.isin(values, (0, 1)).all():
            raise SbiError(f"{mask} must hold only 0 and 1. For a list of indices, use --keep.")
        if len(values) != size:
            raise SbiError(f"{mask} has {len(values)} values, but the store has {size} points.")
        kept &= values == 1
    if size and not kept.any():
        raise SbiError("The cut leaves no data points.")
    return kept


def as_ranges(keep: Array) -> str:
    """In the form that --keep takes."""
    edges = np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)
    return " ".join(f"{start}-{end - 1}" if end > start + 1 else f"{start}" for start, end in edges)


def cut_to(keep: Array, observation: Array, source: Path) -> Array:
    if len(observation) == len(keep):
        return observation[keep]
    if len(observation) != keep.sum():
        cut = "" if keep.all() else f", and {keep.sum()} after the cut"
        raise SbiError(f"{source} has {len(observation)} points; the store has {len(keep)}{cut}.")
    return observation


def with_data(
    store: Store, old: Problem, outcomes: Sequence[Outcome], keep: Array, observation: Array
) -> tuple[Problem, list[Outcome]]:
    """`observation` has the points that `keep` marks. Nothing of the old data is carried over."""
    layout = stored_layout(store)
    every = (row for outcome in outcomes for row in (outcome, *(r for _, r in outcome.fast)))
    worked = [outcome for outcome in every if outcome.failure is None]
    _require_portable(store, worked)
    scale = _hartlap_change(store, keep)
    for term in layout.other_terms:
        log.info(f"likelihood {term} has no data vector, and is kept as it is")

    new = old.observing(
        observation, lambda covariance: (covariance * np.outer(scale, scale))[np.ix_(keep, keep)]
    )
    new, derived = _with_columns(old, new, layout, worked, keep)
    rows = iter(derived)

    def moved(outcome: Outcome) -> Outcome:
        if outcome.failure is not None:
            return outcome
        theory, draws = (v if v is None else v[..., keep] for v in (outcome.theory, outcome.draws))
        return replace(outcome, theory=theory, draws=draws, derived=next(rows), mismatch=0.0)

    return new, [outcome.changed(moved) for outcome in outcomes]


def _hartlap_change(store: Store, keep: Array) -> Array:
    """What multiplies each point's error, for a Hartlap factor to be that of the kept points."""
    layout, scale = stored_layout(store), np.ones(len(keep))
    unknown = [np.nan if p.covariance and p.inverse_covariance else 1.0 for p in layout.parts]
    factors = store.manifest.get("inverse_factors", unknown)
    for part, points, factor in zip(layout.parts, layout.slices, factors, strict=True):
        if keep[points].sum() in (0, part.size) or abs(factor - 1) < 1e-6:
            continue
        mocks = (part.size + 2 - factor) / (1 - factor)  # as factor = (N - p - 2) / (N - 1)
        if not (factor < 1 and abs(mocks - np.round(mocks)) < 1e-3):
            raise SbiError(
                f"The inverse covariance of {part.name} may hold a factor that depends on the "
                "number of points, and the store does not say how. This cut needs a new run."
            )
        scale[points] = np.sqrt((mocks - part.size - 2) / (mocks - keep[points].sum() - 2))
    return scale


def _named_points(size: int, words: Sequence[str], flag: str) -> Array:
    named = np.zeros(size, bool)
    for word in " ".join(words).replace(",", " ").split():
        if not (match := _RANGE.fullmatch(word)):
            raise SbiError(f"{flag} takes indices and ranges such as 12 or 0-8, not {word}.")
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last < size:
            raise SbiError(f"{flag} {word} must run upwards within the stored points 0-{size - 1}.")
        named[first : last + 1] = True
    return named


def _require_portable(store: Store, worked: Sequence[Outcome]) -> None:
    """What a likelihood adds to its declared Gaussian was stored only for the old data."""
    layout, chi2 = stored_layout(store), np.zeros(len(worked))
    vectors = np.array([o.theory if o.draws is None else o.draws[0] for o in worked])
    pieces = zip(layout.parts, layout.slices, stored_covariances(store), strict=True)
    for part, points, covariance in pieces:
        if covariance is not None and not part.simulation:
            chi2 += GaussianNoise(covariance).chi2(
                vectors[:, points] - store.arrays["observation"][points]
            )
    pairs = zip(layout.parts, store.manifest["agreements"], strict=True)
    declared = [(part.name, found) for part, found in pairs if found]
    # Without draws, a covariance that varies is folded into the theory, about the old data.
    is_folded = not layout.draws and any(a["covariance_varies"] for _, a in declared)
    if not (is_folded or varies(np.array([outcome.mismatch for outcome in worked]), -chi2 / 2)):
        return
    # The first points may all have agreed, and then any part can be the cause.
    names = [name for name, a in declared if a["covariance_varies"] or not a["is_constant"]]
    raise SbiError(
        f"The likelihood of {' or '.join(names or dict(declared))} is not a Gaussian with a fixed "
        "covariance, and the store holds the difference only for the old data. A new "
        "observation or cut needs a new run; a narrower prior does not."
    )


def _with_columns(
    old: Problem, new: Problem, layout: Layout, worked: Sequence[Outcome], keep: Array
) -> tuple[Problem, Array]:
    """Extra outputs that are a chi2 are computed again. Others that used the data are left out."""
    values, chi2_columns = np.array([outcome.derived for outcome in worked]), {}
    if old.chi2_columns and old.gaussian and new.gaussian and layout.has_theory:
        theory = np.array([outcome.theory for outcome in worked])
        before = old.gaussian.whiten(theory - old.observation) ** 2
        after = new.gaussian.whiten(theory[:, keep] - new.observation) ** 2
        for column, (points, factor) in old.chi2_columns.items():
            chi2 = before[:, points].sum(axis=1)
            offsets = values[:, column] - factor * chi2
            offset = offsets[np.argmin(chi2)]
            # A normalisation holds for any observation, but not for fewer points.
            holds = keep[points].all() or abs(offset) < 0.01
            if holds and np.isfinite(offsets).all() and not varies(offsets, -chi2 / 2):
                kept = slice(int(keep[: points.start].sum()), int(keep[: points.stop].sum()))
                values[:, column] = offset + factor * after[:, kept].sum(axis=1)
                chi2_columns[column] = kept, factor

    names = old.derived_names
    columns = [i for i, n in enumerate(names) if i in chi2_columns or not _uses_data(n, layout)]
    if left_out := [name for i, name in enumerate(names) if i not in columns]:
        log.warning(f"These columns belong to the old data and are left out: {', '.join(left_out)}")
    new = replace(
        new,
        derived_names=[names[i] for i in columns],
        chi2_columns={columns.index(i): rule for i, rule in chi2_columns.items()},
    )
    return new, values[:, columns]


def _uses_data(column: str, layout: Layout) -> bool:
    section, _, name = column.partition("--")
    is_apart = "_theory" in name or name.rpartition("_")[0] in layout.other_terms
    return section in ("likelihoods", "data_vector") and not is_apart
