"""The simulation store. docs/store.md describes its format, which every later release must open."""

import itertools
import json
import re
import shutil
import uuid
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError, names_a_set_up_error
from sbi_sampler.core.storage.files import replacing, unused_path, write_error
from sbi_sampler.simulation.journal import JournalWriter, read_records
from sbi_sampler.simulation.records import Batch, Outcome, Request
from sbi_sampler.simulation.table import MATCHED, VERIFY, Attempts, Simulations

FORMAT_VERSION = 1
MANIFEST, ARRAYS, JOURNAL = "manifest.json", "arrays.npz", "simulations.journal"

# Named here, so that a change to `Outcome` cannot change the format unnoticed.
_OUTCOME_FIELDS = ("other_terms", "mismatch", "failure", "lost", "seconds")
_OUTCOME_ARRAYS = ("theory", "draws", "derived")
_RAISED = re.compile(r"module \S+ raised (\w+):")


class _Row(NamedTuple):
    purpose: str
    run: int
    theta: Array
    outcome: Outcome


class Store:
    """Planned batches and their outcomes, on disk in `folder` or, without one, in memory."""

    def __init__(self, manifest: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        self.manifest, self.arrays = manifest, dict(arrays)
        self.folder: Path | None = None
        self.batches: dict[tuple[int, str], Batch] = {}
        self.outcomes: dict[int, Outcome] = {}
        self._planned: dict[int, tuple[Batch, Request]] = {}
        self._writer: JournalWriter | None = None

    @classmethod
    def create(
        cls, folder: Path | None, manifest: Mapping[str, Any], arrays: Mapping[str, Array]
    ) -> Store:
        store = cls({**manifest, "format_version": FORMAT_VERSION, "id": uuid.uuid4().hex}, arrays)
        if folder is not None:
            store.save(folder)
        return store

    @classmethod
    def open(cls, folder: Path | str) -> Store:
        """Read a store. Nothing is written unless something is added."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        try:
            with (folder / ARRAYS).open("rb") as file:
                store = cls(manifest, dict(np.load(file, allow_pickle=False)))
        except OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile:
            raise _damaged(folder / ARRAYS) from None
        try:
            store._read_journal(folder / JOURNAL)
        except ValueError, KeyError, TypeError:
            raise _damaged(folder / JOURNAL) from None
        store.folder = folder
        return store

    @property
    def next_index(self) -> int:
        return max(self._planned, default=-1) + 1

    @property
    def spent(self) -> int:
        """What counts towards `simulations`."""
        apart = (b.requests for b in self.batches.values() if b.purpose.startswith(VERIFY))
        return self.next_index - sum(map(len, apart)) + self.manifest.get("other_evaluations", 0)

    def unfinished(self, batches: Iterable[Batch] | None = None) -> list[Request]:
        """Planned simulations that have not run, or that the machine lost."""
        return [
            request
            for batch in (self.batches.values() if batches is None else batches)
            for request in batch.requests
            if request.index not in self.outcomes or self.outcomes[request.index].lost
        ]

    def finished(
        self, batches: Iterable[Batch] | None = None
    ) -> list[tuple[Batch, Request, Outcome]]:
        """Simulations that ran and may be learned from, with the model's failures."""
        return [
            (batch, request, outcome)
            for batch in (self.batches.values() if batches is None else batches)
            if not batch.purpose.startswith((MATCHED, VERIFY))
            for request in batch.requests
            if (outcome := self.outcomes.get(request.index)) and not outcome.lost
        ]

    def simulations(self, batches: Iterable[Batch] | None = None) -> Simulations:
        """The table to learn from: those that worked."""
        rows = [row for row in self._rows(batches) if row.outcome.failure is None]
        if not rows:
            raise self.nothing_works()
        if rows[0].outcome.draws is None:  # a repeat would tell the model that nothing is rough
            rows = list({row.theta.tobytes(): row for row in rows}.values())

        def column(name: str) -> Array:
            values = [getattr(row.outcome, name) for row in rows]
            return np.empty((len(rows), 0)) if values[0] is None else np.array(values)

        return Simulations(
            indices=np.array([row.run for row in rows]),
            theta=np.array([row.theta for row in rows]),
            purpose=np.array([row.purpose for row in rows]),
            **{name: column(name) for name in (*_OUTCOME_ARRAYS, "other_terms", "mismatch")},
        )

    def attempts(self, batches: Iterable[Batch] | None = None) -> Attempts:
        rows = self._rows(batches)
        return Attempts(
            np.array([row.theta for row in rows]),
            np.array([row.outcome.failure is None for row in rows], bool),
            np.array([row.purpose for row in rows]),
        )

    def _rows(self, batches: Iterable[Batch] | None) -> list[_Row]:
        return [
            _Row(batch.purpose, request.index, theta, row)
            for batch, request, outcome in self.finished(batches)
            for theta, row in outcome.rows(request.theta)
            if not row.lost
        ]

    def failures(self) -> Counter[str]:
        return Counter(o.failure for o in self.outcomes.values() if o.failure is not None)

    def nothing_works(self) -> SbiError:
        causes = [f": {cause}" for cause, _ in self.failures().most_common(1)]
        return SbiError(f"All {len(self.outcomes)} simulations failed{''.join(causes)}")

    def add_finished(
        self,
        round_number: int,
        purpose: str,
        theta: Iterable[Array],
        outcomes: Sequence[Outcome],
        seeds: Iterable[int] = itertools.repeat(0),
    ) -> None:
        """A batch that was simulated elsewhere."""
        requests = list(map(Request, itertools.count(self.next_index), theta, seeds))
        self.add_batch(Batch(round_number, purpose, requests))
        for request, outcome in zip(requests, outcomes, strict=True):
            self.add_outcome(request.index, outcome)

    def add_batch(self, batch: Batch) -> None:
        self._write_batch(batch)
        self._remember(batch)

    def add_outcome(self, index: int, outcome: Outcome) -> None:
        self._write_outcome(index, outcome)
        self.outcomes[index] = outcome

    def save(self, folder: Path) -> None:
        """Put the store on disk, whole or not at all. One that is there already is renamed."""
        self.folder = partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            with replacing(partial / ARRAYS) as file:
                np.savez(file, **self.arrays)  # type: ignore[arg-type]
            with replacing(partial / MANIFEST) as file:
                file.write(json.dumps(self.manifest, indent=1).encode())
            with closing(self):
                for batch in self.batches.values():
                    self._write_batch(batch)
                for index, outcome in self.outcomes.items():
                    self._write_outcome(index, outcome)
            if folder.exists() and any(folder.iterdir()):
                folder.rename(unused_path(folder))
            self.folder = partial.rename(folder)
        except OSError as error:
            raise write_error(folder, error) from None

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close()

    def _remember(self, batch: Batch) -> None:
        self.batches[batch.round, batch.purpose] = batch
        self._planned.update({request.index: (batch, request) for request in batch.requests})

    def _write_batch(self, batch: Batch) -> None:
        fast = [request.fast for request in batch.requests if request.fast is not None]
        self._append("batch", batch, batch.requests, {}, {"fast": np.array(fast)} if fast else {})

    def _write_outcome(self, index: int, outcome: Outcome) -> None:
        """With its own copy of the request, so that it outlives damage to the plan."""
        batch, request = self._planned[index]
        # Fast rows come first, so that an outcome is never read without them.
        for theta, row in (*outcome.fast, (request.theta, outcome)):
            fields = {name: getattr(row, name) for name in _OUTCOME_FIELDS}
            arrays = {name: getattr(row, name) for name in _OUTCOME_ARRAYS}
            arrays = {name: array for name, array in arrays.items() if array is not None}
            kind = "outcome" if row is outcome else "fast"
            self._append(kind, batch, [Request(index, theta, request.seed)], fields, arrays)

    def _append(
        self,
        kind: str,
        batch: Batch,
        requests: Iterable[Request],
        fields: Mapping[str, Any],
        arrays: Mapping[str, Array],
    ) -> None:
        if self.folder is None:
            return
        indices, theta, seeds = zip(*((r.index, r.theta, r.seed) for r in requests), strict=True)
        common = {"kind": kind, "round": batch.round, "purpose": batch.purpose}
        self._writer = self._writer or JournalWriter(self.folder / JOURNAL)
        self._writer.append(
            {**common, "indices": indices, "seeds": seeds, **fields},
            {"theta": np.array(theta), **arrays},
        )

    def _read_journal(self, path: Path) -> None:
        plans: dict[tuple[int, str], dict[int, Request]] = defaultdict(dict)
        fast: dict[int, dict[bytes, tuple[Array, Outcome]]] = defaultdict(dict)
        for fields, arrays in read_records(path):
            if fields["kind"] not in ("batch", "outcome", "fast"):  # a later release may add kinds
                continue
            index, theta = fields["indices"][0], arrays["theta"][0]
            if fields["kind"] == "fast":
                fast[index][theta.tobytes()] = theta, self._outcome_in(fields, arrays)
                continue
            further = arrays.get("fast", [None] * len(arrays["theta"]))
            columns = fields["indices"], arrays["theta"], fields["seeds"], further
            for row in zip(*columns, strict=True):
                plans[fields["round"], fields["purpose"]].setdefault(row[0], Request(*row))
            if fields["kind"] == "outcome":
                rows = list(fast.pop(index, {}).values())
                self.outcomes[index] = replace(self._outcome_in(fields, arrays), fast=rows)
        for (number, purpose), requests in plans.items():
            self._remember(Batch(number, purpose, [requests[i] for i in sorted(requests)]))

    @staticmethod
    def _outcome_in(fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> Outcome:
        values = {name: fields[name] for name in _OUTCOME_FIELDS}
        values |= {name: arrays[name] for name in _OUTCOME_ARRAYS if name in arrays}
        if raised := _RAISED.match(values["failure"] or ""):  # once stored as the model's
            values["lost"] |= names_a_set_up_error(raised[1])
        return Outcome(**values).checked()


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = int(manifest["format_version"])
    except FileNotFoundError, NotADirectoryError:
        raise SbiError(f"{folder} is not a simulation store: it has no {MANIFEST}.") from None
    except OSError, ValueError, KeyError, TypeError:
        raise _damaged(folder / MANIFEST) from None
    if version > FORMAT_VERSION:
        raise SbiError(
            f"{folder} has store format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade cosmosis-sbi."
        )
    return manifest


def _damaged(path: Path) -> SbiError:
    return SbiError(f"{path} is damaged. Restore it, or move {path.parent} away to start afresh.")
