"""What a report is made from. A run saves it as it goes, so that the report can be made again."""

import platform
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

import numpy as np

from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.checks.check import Check
from sbi_sampler.checks.exact_check import ExactCheck
from sbi_sampler.checks.goodness_of_fit import GoodnessOfFit
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.storage.archive import Archive
from sbi_sampler.inference.posterior import Diagnostics, Posterior, Round
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.store import Store

_MOST_ROWS, _MOST_DERIVED = 10_000, 100
_MOST_WORKING, _MOST_FAILED, _MOST_CAUSES = 3000, 1000, 8
_PACKAGES = ("cosmosis-sbi", "cosmosis", "numpy", "scipy", "tensorflow", "camb", "getdist")
NUMBER = re.compile(r"[-+]?\.?\d+(?:\.\d*)?(?:[eEdD][-+]?\d+)?")


@dataclass(frozen=True)
class Chain:
    """Equally weighted rows. The first `varied` columns are parameters, and the rest derived."""

    names: Sequence[str]
    varied: int
    table: Array
    log_posterior: Array | None = None

    @classmethod
    def of(
        cls, names: Sequence[str], varied: int, table: Array, log_posterior: Array | None
    ) -> Chain:
        """Of a bounded size, and without derived columns that hold NaN or never change."""
        table = table[:_MOST_ROWS]
        usable = np.flatnonzero(np.isfinite(table).all(axis=0) & (table != table[0]).any(axis=0))
        kept = [*range(varied), *usable[usable >= varied][:_MOST_DERIVED]]
        log_posterior = None if log_posterior is None else log_posterior[:_MOST_ROWS]
        return cls([names[index] for index in kept], varied, table[:, kept], log_posterior)


@dataclass(frozen=True)
class Attempts:
    """Counts of every simulation. The arrays describe an even selection of the finished ones.

    `causes` holds the commonest kinds of failure, each as one of its messages and a count.
    """

    theta: Array
    numbers: Array
    failed: Array
    finished: int
    failures: int
    waiting: int = 0
    lost: int = 0
    seconds: float | None = None
    causes: Sequence[tuple[str, int]] = ()

    @classmethod
    def of(cls, store: Store) -> Attempts:
        outcomes = store.outcomes
        theta = {r.index: r.theta for batch in store.batches.values() for r in batch.requests}
        working = [index for index in sorted(outcomes) if outcomes[index].failure is None]
        messages = {i: o.failure for i, o in outcomes.items() if o.failure is not None}
        failed = [index for index in sorted(messages) if not outcomes[index].lost]
        shown = sorted(_selection(working, _MOST_WORKING) + _selection(failed, _MOST_FAILED))
        kinds = [NUMBER.sub("", text) for text in messages.values()]
        examples = dict(zip(kinds, messages.values(), strict=True))
        return cls(
            theta=np.array([theta[index] for index in shown]),
            numbers=np.array(shown, int) + 1,
            failed=np.array([index in messages for index in shown], bool),
            finished=len(outcomes),
            failures=len(messages),
            waiting=len(theta) - len(outcomes),
            lost=len(messages) - len(failed),
            seconds=sum(outcome.seconds for outcome in outcomes.values()),
            causes=[(examples[k], count) for k, count in Counter(kinds).most_common(_MOST_CAUSES)],
        )


@dataclass(frozen=True)
class Result:
    """What a run has only once it has finished."""

    verdict: str
    trusted: bool
    diagnostics: Diagnostics
    evidence: Evidence | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    closing_seconds: float | None = None


@dataclass(frozen=True)
class RunRecord:
    """`planned` is how many simulations the store `store_id` had planned when this was written.

    `ranges` and `prior_widths` are by name, and `config` holds texts by their titles. `folder` is
    the run's, where its report is written elsewhere.
    """

    store_id: str = ""
    planned: int = 0
    is_blind: bool = False
    is_private: bool = True
    parameters: Sequence[str] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    prior_widths: Mapping[str, float] = field(default_factory=dict)
    truth: Mapping[str, float] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    rounds: Sequence[Round] = ()
    attempts: Attempts | None = None
    chain: Chain | None = None
    result: Result | None = None
    folder: Path | None = field(default=None, metadata={"unsaved": True})

    def with_prior(self, prior: Prior) -> RunRecord:
        names = list(prior.names)
        ranges = dict(zip(names, zip(prior.lower, prior.upper, strict=True), strict=True))
        widths = dict(zip(names, prior.std, strict=True))
        return replace(self, parameters=names, ranges=ranges, prior_widths=widths)

    def with_posterior(self, posterior: Posterior, derived: Sequence[str] = ()) -> RunRecord:
        prior, samples = posterior.model.prior, posterior.samples[:_MOST_ROWS]
        table = np.column_stack([samples, posterior.derived[:_MOST_ROWS, : len(derived)]])
        log_posterior = posterior.log_likelihood[:_MOST_ROWS] + prior.log_prob(samples)
        result = Result(
            posterior.verdict,
            posterior.trusted,
            posterior.diagnostics,
            posterior.evidence,
            dict(posterior.figures),
            posterior.closing_seconds,
        )
        chain = Chain.of([*prior.names, *derived], len(prior), table, log_posterior)
        return replace(self.with_prior(prior), rounds=posterior.rounds, chain=chain, result=result)


RECORD_FILE = Archive(
    "cosmosis-sbi record",
    1,
    {
        "attempts": Attempts,
        "calibration": Calibration,
        "chain": Chain,
        "check": Check,
        "diagnostics": Diagnostics,
        "evidence": Evidence,
        "exact_check": ExactCheck,
        "goodness_of_fit": GoodnessOfFit,
        "result": Result,
        "round": Round,
        "run": RunRecord,
    },
)


def installed_versions() -> dict[str, str]:
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions | {"python": platform.python_version()}


def _selection(indices: list[int], most: int) -> list[int]:
    return indices[:: len(indices) // most + 1]
