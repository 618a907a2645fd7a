"""The simulation store. docs/store.md describes its format."""

import json
import uuid
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.files import replacing
from sbi_sampler.simulation.journal import JournalWriter, read_records
from sbi_sampler.simulation.records import Batch, Outcome, Request

FORMAT_VERSION = 1
MANIFEST, ARRAYS, JOURNAL = "manifest.json", "arrays.npz", "simulations.journal"


class Store:
    """Planned batches and their outcomes, on disk in `folder` or, without one, in memory."""

    def __init__(
        self, manifest: dict[str, Any], arrays: Mapping[str, Array], folder: Path | None = None
    ) -> None:
        self.manifest, self.arrays, self.folder = manifest, dict(arrays), folder
        self.batches: dict[tuple[int, str], Batch] = {}
        self.outcomes: dict[int, Outcome] = {}
        self._writer: JournalWriter | None = None

    @classmethod
    def create(
        cls, folder: Path | None, manifest: Mapping[str, Any], arrays: Mapping[str, Array]
    ) -> "Store":
        manifest = {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex, **manifest}
        if folder is not None:
            if (folder / JOURNAL).exists():
                raise SbiError(f"{folder} holds simulations but no {MANIFEST}; move it away.")
            with replacing(folder / ARRAYS) as file:
                np.savez(file, allow_pickle=False, **arrays)
            with replacing(folder / MANIFEST) as file:  # last, as it marks the store as whole
                file.write(json.dumps(manifest, indent=1).encode())
        return cls(manifest, arrays, folder)

    @classmethod
    def open(cls, folder: Path | str) -> "Store":
        """Read a store. Nothing is written unless something is added."""
        folder = Path(folder)
        manifest = read_manifest(folder)
        try:
            with np.load(folder / ARRAYS, allow_pickle=False) as arrays:
                store = cls(manifest, dict(arrays), folder)
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise SbiError(f"{folder / ARRAYS} is damaged: {error}") from None
        for record, numbers in read_records(folder / JOURNAL):
            if record.pop("kind") == "batch":
                rows = enumerate(
                    zip(numbers["theta"], numbers["seeds"], strict=True), record["first"]
                )
                requests = [Request(index, theta, int(seed)) for index, (theta, seed) in rows]
                store._remember(Batch(record["round"], record["purpose"], requests))
            else:
                index = record.pop("index")
                store.outcomes[index] = Outcome(**record, **numbers)  # type: ignore[arg-type]
        return store

    @property
    def next_index(self) -> int:
        planned = (batch.requests[-1].index for batch in self.batches.values())
        return max(max(planned, default=-1), max(self.outcomes, default=-1)) + 1

    def add_batch(self, batch: Batch) -> None:
        """Record a plan. Its requests have consecutive indices."""
        self._append(
            {
                "kind": "batch",
                "round": batch.round,
                "purpose": batch.purpose,
                "first": batch.requests[0].index,
            },
            {
                "theta": np.array([request.theta for request in batch.requests]),
                "seeds": np.array([request.seed for request in batch.requests]),
            },
        )
        self._remember(batch)

    def add_outcome(self, index: int, outcome: Outcome) -> None:
        values = {field.name: getattr(outcome, field.name) for field in fields(outcome)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        rest = {name: value for name, value in values.items() if name not in arrays}
        self._append({"kind": "outcome", "index": index, **rest}, arrays)
        self.outcomes[index] = outcome

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    def _remember(self, batch: Batch) -> None:
        self.batches[batch.round, batch.purpose] = batch

    def _append(self, record: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        if self.folder is not None:
            self._writer = self._writer or JournalWriter(self.folder / JOURNAL)
            self._writer.append(record, arrays)


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = int(manifest["format_version"])
    except FileNotFoundError:
        raise SbiError(f"{folder} is not a simulation store: it has no {MANIFEST}.") from None
    except (ValueError, KeyError, TypeError):
        raise SbiError(f"{folder / MANIFEST} is damaged.") from None
    if version > FORMAT_VERSION:
        raise SbiError(
            f"{folder} has store format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade cosmosis-sbi."
        )
    return manifest
