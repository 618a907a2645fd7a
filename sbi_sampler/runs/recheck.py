"""Run a few stored points again, since no list of files covers all that a model depends on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.prior_records import prior_from_record
from sbi_sampler.runs.manifest import reference_request, stored_problem
from sbi_sampler.simulation.records import Executor, Outcome, Request, outcomes_of
from sbi_sampler.simulation.store import Store

THEORY, DRAWS, FAILS = "the theory", "the simulated data", "where the model fails"
_MOST_RUNS_OF_A_POINT = 8
_GROSS = 5  # standard deviations of what does not repeat
_SIGMAS = 0.02  # of the noise, which bounds the shift of the posterior
_SHARE_OF_SPREAD = 1e-4
_ROUNDING = 1e-6
_OF_OTHER_CELLS = 2e-3  # of the mass. A store may hold its table resampled.
_LOG_LIKELIHOOD = 0.01
_LATEST = 100


def changed_priors(stored: dict, current: dict) -> list[str]:
    """Of two records. One distribution can be written in more than one way."""

    def differs(name: str) -> bool:
        a, b = (prior_from_record({name: r[name]}).marginals[0] for r in (stored, current))
        points = np.concatenate([m.ppf(np.linspace(0, 1, 2001)[1:-1]) for m in (a, b)])
        edges = [record[name].get("edges") for record in (stored, current)]
        tolerance = _OF_OTHER_CELLS if all(edges) and edges[0] != edges[1] else _ROUNDING
        return not np.allclose(a.cdf(points), b.cdf(points), rtol=0, atol=tolerance)

    return [f"the prior of {n}" for n in stored if stored[n] != current[n] and differs(n)]


def changed_results(store: Store, executor: Executor) -> list[str]:
    """What the model now gives differently, at its first, its middle and its last stored point.

    A point that differs is run again, to tell a change from noise that no seed decides.
    """
    worked = [(r, o) for _, r, o in store.finished() if o.failure is None]
    if not worked:
        return []
    ruler, suspected, losses = Ruler(store), Counter[str](), []
    reference = reference_request(store)
    first = next((place for place, (r, _) in enumerate(worked) if r is reference), 0)
    points = [worked[place] for place in sorted({first, len(worked) // 2, len(worked) - 1})]
    for request, stored in points:
        runs = _runs_while_changed(request, stored, executor, ruler)
        if runs[-1].lost:
            losses.append(runs[-1].failure)
        elif certain := ruler.certain(stored, runs):
            return certain
        else:
            suspected.update(ruler.changes(stored, runs))
    if len(losses) == len(points):
        raise SbiError(f"No stored point could be run again, to check the store: {losses[0]}")
    return [label for label, count in suspected.items() if 2 * count > len(points) - len(losses)]


def _runs_while_changed(
    request: Request, stored: Outcome, executor: Executor, ruler: Ruler
) -> list[Outcome]:
    runs: list[Outcome] = []
    while len(runs) < _MOST_RUNS_OF_A_POINT:
        runs += outcomes_of(executor, [request])
        if runs[-1].lost or not ruler.changes(stored, runs) or ruler.certain(stored, runs):
            break
    return runs


@dataclass(frozen=True)
class _Difference:
    """`rows` has each run less the stored one, in units of what is negligible.

    `can_repeat_by_chance` holds for counts. `may_be_random` is for what is then not compared.
    """

    label: str
    rows: Array
    can_repeat_by_chance: bool = False
    may_be_random: bool = False

    @property
    def scatter(self) -> float:
        return float(np.linalg.norm(self.rows.std(axis=0, ddof=1))) if len(self.rows) > 1 else 0.0

    @property
    def is_change(self) -> bool:
        if self.may_be_random and self.scatter > 1:
            return False
        return bool(np.linalg.norm(self.rows.mean(axis=0)) > 1 + _GROSS * self.scatter)

    @property
    def is_certain(self) -> bool:
        is_repeated = len(self.rows) > 1 and self.scatter < 0.01 and not self.can_repeat_by_chance
        return is_repeated and self.is_change


class Ruler:
    """Compares new runs of a point with its outcome in `store`."""

    def __init__(self, store: Store) -> None:
        self._problem = stored_problem(store)
        self._latest = [o for o in store.outcomes.values() if o.failure is None][-_LATEST:]

    def changes(self, stored: Outcome, runs: Sequence[Outcome]) -> list[str]:
        if all(run.failure is not None for run in runs):
            return [FAILS]
        return [found.label for found in self._differences(stored, runs) if found.is_change]

    def certain(self, stored: Outcome, runs: Sequence[Outcome]) -> list[str]:
        """The changes that repeat exactly. A simulator that ignores its seed may fail at random."""
        if all(run.failure is not None for run in runs):
            enough = 2 if self._problem.declared else _MOST_RUNS_OF_A_POINT
            return [f"{FAILS} ({runs[0].failure})"] if len(runs) >= enough else []
        return [found.label for found in self._differences(stored, runs) if found.is_certain]

    def _differences(self, stored: Outcome, runs: Sequence[Outcome]) -> Iterator[_Difference]:
        runs, latest, chi2 = [run for run in runs if run.failure is None], self._latest, 0.0
        if stored.theory is not None:
            now, others = (np.array([o.theory for o in group]) for group in (runs, latest))
            yield _Difference(THEORY, self._of_vectors(now, stored.theory, others))
            if gaussian := self._problem.gaussian:
                chi2 = float(gaussian.chi2(stored.theory - self._problem.observation))
        if stored.draws is not None:
            now, others = (np.array([o.draws for o in group])[:, 0] for group in (runs, latest))
            rows = self._of_vectors(now, stored.draws[0], others)
            yield _Difference(DRAWS, rows, can_repeat_by_chance=not (now % 1).any())
        for label, name, size in (
            ("the likelihood of the data", "mismatch", chi2),
            ("a likelihood with no data vector", "other_terms", abs(stored.other_terms)),
        ):
            before = getattr(stored, name)
            unit = _LOG_LIKELIHOOD + _SHARE_OF_SPREAD * size + _ROUNDING * abs(before)
            yield _Difference(label, np.array([[getattr(o, name) - before] for o in runs]) / unit)
        now, others = (np.array([o.derived for o in group]) for group in (runs, latest))
        for column, name in enumerate(self._problem.derived_names):
            values, before = now[:, [column]], stored.derived[column]
            spread = np.ma.masked_invalid(others[:, [column]]).std(axis=0).filled(0)
            with np.errstate(all="ignore"):
                rows = (values - before) / (10 * _negligible(before, spread))
            is_same = (values == before) | (np.isnan(values) & np.isnan(before))
            rows = np.where(is_same, 0, np.where(np.isfinite(rows), rows, 2))
            yield _Difference(f"extra output {name}", rows, may_be_random=True)

    def _of_vectors(self, now: Array, before: Array, others: Array) -> Array:
        """A point far from the data may differ by more, as it has no weight."""
        if gaussian := self._problem.gaussian:
            distance = np.linalg.norm(gaussian.whiten(before - self._problem.observation))
            return gaussian.whiten(now - before) / (_SIGMAS + 10 * _SHARE_OF_SPREAD * distance)
        spread = np.median(np.abs(others - np.median(others, axis=0)), axis=0)
        spread = np.where(spread > 0, spread, others.std(axis=0))
        unit = _negligible(np.maximum(np.abs(before), np.abs(now).max(axis=0)), spread)
        return (now - before) / np.where(unit > 0, unit, 1) / np.sqrt(len(before)) / 10


def _negligible(value: Array, spread: Array) -> Array:
    return _SHARE_OF_SPREAD * spread + _ROUNDING * np.abs(value)
