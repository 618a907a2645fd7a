"""Read what a run has left, for its report. Nothing is locked or changed."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE
from sbi_sampler.core.prior_records import prior_from_record
from sbi_sampler.core.target import Target
from sbi_sampler.model.model import Model, load
from sbi_sampler.report.record import RECORD_FILE, Attempts, RunRecord
from sbi_sampler.runs.folder import store_with_id
from sbi_sampler.runs.recorder import PROGRESS, RESULT, read_record
from sbi_sampler.simulation.records import Outcome
from sbi_sampler.simulation.store import JOURNAL, Store, read_manifest

log = logging.getLogger(__name__)


def recorded_run(folder: Path, blind: bool | None, chain_id: str | None = None) -> RunRecord:
    """The finished run or, if its store has grown or been replaced since, the unfinished one.

    It is blind if `blind` says so or, by default, if its result or its latest job was. With a
    `chain_id`, it is the run of that store and no other.
    """
    result: RunRecord | None
    if chain_id and store_with_id(folder, chain_id) != folder / STORE:
        if not (of_chain := read_record(folder / RESULT, chain_id)):
            raise _lost_record(folder)
        progress, result = None, (record := of_chain)
    elif (folder / STORE).exists():
        store = _Outline.open(folder / STORE)
        store_id = store.manifest["id"]
        progress, result = (read_record(folder / name, store_id) for name in (PROGRESS, RESULT))
        if not (progress or result) and _has_finished(folder, store_id):
            raise _lost_record(folder)
        if result and result.planned == store.next_index:
            record = result
        else:
            known = progress or result or RunRecord()
            record = _with_store(replace(known, chain=None, result=None), store)
    elif (folder / RESULT).exists():  # it learned from another run's store
        progress, result = None, (record := RECORD_FILE.read(folder / RESULT))
    elif any(folder.glob("chain.*")):
        raise _lost_record(folder)
    else:
        raise SbiError(f"{folder} is not a run: it holds neither a store nor a result.")
    if blind is None:
        said = [item.is_blind for item in (progress, result) if item]
        if not said:
            log.warning("Nothing says if this run is blind, so it is taken to be (--no-blind).")
        blind = any(said) or not said
    return replace(record, is_blind=blind)


def saved_target(folder: Path, record: RunRecord) -> Target | None:
    model = _saved_model(folder, record.store_id) if record.result else None
    return model.target if model else None


def _saved_model(folder: Path, store_id: str) -> Model | None:
    with suppress(SbiError):
        if (model := load(folder)).origin.store_id == store_id:
            return model
    return None


class _Outline(Store):
    """A store without its vectors and covariances, which can fill a login node's memory."""

    @classmethod
    def open(cls, folder: Path | str) -> Store:
        store = cls(read_manifest(Path(folder)), {})
        try:
            store._read_journal(Path(folder) / JOURNAL)
        except OSError, ValueError, KeyError, TypeError:
            raise SbiError(f"{Path(folder) / JOURNAL} cannot be read.") from None
        return store

    @staticmethod
    def _outcome_in(fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> Outcome:
        return replace(Store._outcome_in(fields, arrays), theory=None, draws=None)


def _has_finished(folder: Path, store_id: str) -> bool:
    """Whether a chain or a model is left that came from this store."""
    beside = [folder.with_name(folder.stem + suffix) for suffix in (".txt", ".fits")]
    chains = filter(Path.is_file, [*folder.glob("chain.*"), *beside])
    is_in_chain = any(store_id.encode() in path.read_bytes() for path in chains)
    return is_in_chain or _saved_model(folder, store_id) is not None


def _lost_record(folder: Path) -> SbiError:
    return SbiError(
        f"{folder} has no readable record of its result, as it is from release 0.1.0 or has lost "
        "it. Run its command again: that reuses the stored simulations, and writes the report."
    )


def _with_store(record: RunRecord, store: Store) -> RunRecord:
    manifest = store.manifest
    versions = record.versions or {"cosmosis-sbi": manifest.get("sbi_version", "unknown")}
    record = replace(record, truth=manifest["truth"], versions=versions)
    return replace(
        record.with_prior(prior_from_record(manifest["prior"])), attempts=Attempts.of(store)
    )
