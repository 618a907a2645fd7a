"""Weighted posterior samples from the text chain of any CosmoSIS sampler."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.report.chain_file import ChainFile, read_chain_file

log = logging.getLogger(__name__)

_NOT_SAMPLES = ("fisher", "grid", "gridmax", "maxlike", "minuit", "pmaxlike", "snake", "star")
_NEEDS_BURN_IN = ("emcee", "kombine", "metropolis", "pymc", "zeus")
_APPENDS_SAMPLE_SETS = ("multinest", "pmc", "polychord")
_FEWEST_STEPS = 20
_STRAIN = re.compile(r"support--(.+)_strain")
_TOLERATED_SHARE = 0.01


@dataclass(frozen=True)
class ChainSamples:
    """`columns` holds the parameters and extra outputs that are finite and that vary.

    If it `is_markov`, neighbouring rows may be correlated; otherwise their order means nothing.
    `doubts` are reasons not to trust it.
    """

    path: Path
    columns: dict[str, Array]
    weights: Array
    ranges: dict[str, tuple[float, float]]
    truth: dict[str, float]
    is_blind: bool
    is_markov: bool = False
    doubts: Sequence[str] = ()

    def table(self, names: list[str]) -> Array:
        return np.column_stack([self.columns[name] for name in names])


def read_samples(path: Path, burn: float | None = None) -> ChainSamples:
    """The chain in `path`, less its burn-in if it is a Markov chain without weights.

    `burn` is a fraction if below one, and otherwise rows. By default it is found from the chain.
    """
    file = read_chain_file(path)
    sampler = file.metadata.get("sampler")
    if sampler in _NOT_SAMPLES:
        raise SbiError(f"{path} is from the {sampler} sampler, whose rows are not samples.")
    doubts = []
    if file.metadata.get("trusted", "").lower() in ("f", "false"):
        doubts.append(f"{path} failed its checks: see its verdict.")
    if burn is None:
        burn, has_settled = _burn_in(file) if _has_burn_in(file) else (0, True)
        if burn:
            log.info(f"{path}: dropping the first {burn} rows as burn-in; see --burn")
        if not has_settled:
            doubts.append(f"{path} is still in its burn-in halfway through. Run it for longer.")
    if file.metadata.get("converged") == "False":
        log.warning(f"{path} is from a run that did not converge.")
    rows, weights = _rows_and_weights(file, burn)
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise SbiError(f"{path} has weights that are negative, infinite or NaN.")
    rows, weights = rows[weights > 0], weights[weights > 0]
    if len(rows) < 2:
        raise SbiError(f"{path} has fewer than two samples with weight after any burn-in.")

    columns = {name: values[rows] for name, values in file.columns.items() if "--" in name}
    unusable = [name for name, v in columns.items() if not np.isfinite(v).all() or not np.ptp(v)]
    if unusable:
        log.info(f"{path}: skipping columns that hold NaN or never change: {', '.join(unusable)}")
    return ChainSamples(
        path=path,
        columns={name: values for name, values in columns.items() if name not in unusable},
        weights=weights,
        ranges=prior_ranges(file),
        truth=true_values(file),
        is_blind=is_blind(file),
        is_markov=_is_markov(file),
        doubts=[*doubts, *_on_strains(path, columns, weights)],
    )


def _on_strains(path: Path, columns: dict[str, Array], weights: Array) -> Iterator[str]:
    """A `trained_like` module records how far each row is from its run's simulations."""
    for name, strain in columns.items():
        if match := _STRAIN.fullmatch(name):
            share = np.average(strain > 1, weights=weights)
            if share > _TOLERATED_SHARE:
                yield (
                    f"{share:.0%} of {path} lies beyond the support of likelihood {match[1]}. Give "
                    "its run more simulations, or run all the data sets in one pipeline."
                )


def _has_burn_in(file: ChainFile) -> bool:
    prefix = "old_" if "old_post" in file.columns else ""
    return _weights(file.columns, prefix) is None


def _burn_in(file: ChainFile) -> tuple[int, bool]:
    """The rows to drop, and whether the chain had settled by its second half.

    The walkers' mean and spread are followed in every column. One that starts outside the range
    of the second half has arrived when it first crosses that half's median. Twice that is dropped.
    """
    walkers = _count(file.metadata, "walkers") or 1
    steps, arrival = len(next(iter(file.columns.values()))) // walkers, 0
    if steps < _FEWEST_STEPS:
        return 0, file.metadata.get("sampler") not in _NEEDS_BURN_IN
    for name, column in file.columns.items():
        if "--" in name or name in ("post", "old_post"):
            values = column[: steps * walkers].reshape(steps, walkers).clip(-1e100, 1e100)
            for series in (values.mean(axis=1), values.std(axis=1)):
                late = series[steps // 2 :]
                if series[0] < late.min() or series[0] > late.max():
                    sides = np.sign(series - np.median(late))
                    arrival = max(arrival, int(np.argmax(sides != sides[0])))
    return walkers * min(2 * arrival, steps // 2), arrival <= steps // 2


def _rows_and_weights(file: ChainFile, burn: float) -> tuple[Array, Array]:
    columns, metadata = file.columns, file.metadata
    size = len(next(iter(columns.values())))
    factors = [
        factor for prefix in ("", "old_") if (factor := _weights(columns, prefix)) is not None
    ]
    rows = np.arange(size)
    if _has_burn_in(file):
        rows = rows[int(burn * size if burn < 1 else burn) :]
        # Walker by walker, neighbouring rows show the correlation that smoothing must allow for.
        walkers = _count(metadata, "walkers") or 1
        rows = rows[np.argsort(rows % walkers, kind="stable")]
    elif metadata.get("sampler") in _APPENDS_SAMPLE_SETS:
        rows = rows[-_count(metadata, "nsample") :]
    weights = np.prod([np.ones(size), *factors], axis=0)
    if "post" in columns:
        weights[columns["post"] == -np.inf] = 0
    return rows, weights[rows]


def _weights(columns: dict[str, Array], prefix: str) -> Array | None:
    """The importance sampler keeps the first chain's weights under the prefix `old_`."""
    plain, logs = columns.get(f"{prefix}weight"), columns.get(f"{prefix}log_weight")
    if logs is None:
        return plain
    weights = np.exp(logs - logs.max(where=np.isfinite(logs), initial=np.finfo(float).min))
    if plain is None:
        return weights
    # A sampler may give one weight in both forms. A chain that was resampled twice has two.
    is_one = not prefix or np.allclose(plain, weights * plain.max(), 1e-3, 1e-9 * plain.max())
    return plain if is_one else plain * weights


def _is_markov(file: ChainFile) -> bool:
    """The importance sampler's own weights say nothing of the chain that it was given."""
    sampler = file.metadata.get("sampler")
    prefix = "old_" if sampler == "importance" else ""
    if sampler == "weighted_metropolis":  # our own chains take this name
        return "sbi_version" not in file.metadata
    return sampler in _NEEDS_BURN_IN or _weights(file.columns, prefix) is None


def _count(metadata: dict[str, str], key: str) -> int:
    return int(metadata[key]) if metadata.get(key, "").isdecimal() else 0


def prior_ranges(file: ChainFile) -> dict[str, tuple[float, float]]:
    """The values file's ranges, narrowed by any uniform or one-over-x prior."""
    ranges = {}
    for name, words in _embedded_ini(file, "VALUES"):
        with suppress(ValueError):  # a fixed parameter
            lower, _, upper = map(float, words)
            ranges[name] = (lower, upper)
    for name, words in _embedded_ini(file, "PRIORS"):
        if name in ranges and words and words[0].lower()[:3] in ("uni", "one"):
            with suppress(ValueError):
                lower, upper = map(float, words[1:])
                ranges[name] = (max(lower, ranges[name][0]), min(upper, ranges[name][1]))
    return ranges


def true_values(file: ChainFile) -> dict[str, float]:
    truth = {}
    for name in file.columns:
        with suppress(KeyError, ValueError):
            truth[name] = float(file.metadata[f"truth:{name}"])
    return {name: value for name, value in truth.items() if np.isfinite(value)}


def is_blind(file: ChainFile) -> bool:
    """By our mark, or by the header that CosmoSIS gives any sampler's blinded chain."""
    return file.metadata.get("blind", "").lower() in ("t", "true") or any(
        "prevent accidental unblinding" in comment for comment in file.comments
    )


def _embedded_ini(file: ChainFile, kind: str) -> Iterator[tuple[str, list[str]]]:
    """Each `section--name` and its words, from the copy of an ini file in the chain's comments."""
    section, is_inside = "", False
    for line in file.comments:
        if line in (f"START_OF_{kind}_INI", f"END_OF_{kind}_INI"):
            is_inside = line.startswith("START")
        elif is_inside and line.startswith("["):
            section = line.strip("[]")
        elif is_inside:
            name, _, value = line.partition("=")
            yield f"{section}--{name.strip()}".lower(), value.split()
