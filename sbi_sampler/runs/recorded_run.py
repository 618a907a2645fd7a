"""Read what a run has left, for its report. Nothing is locked or changed."""

import logging
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.checks.check import Check
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE
from sbi_sampler.core.prior_records import prior_from_record
from sbi_sampler.core.target import Target
from sbi_sampler.inference.posterior import Diagnostics
from sbi_sampler.model.model import load
from sbi_sampler.report.chain_file import ChainFile, read_chain_file, read_fits_chain
from sbi_sampler.report.chain_samples import embedded_lines, is_blind, prior_ranges, true_values
from sbi_sampler.report.record import Attempts, Chain, Result, RunRecord
from sbi_sampler.runs.folder import STORE_ID_KEY
from sbi_sampler.runs.recorder import PROGRESS, RESULT, read_record
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.records import Outcome
from sbi_sampler.simulation.store import JOURNAL, Store, read_manifest

log = logging.getLogger(__name__)

_INI_FILES = {"PARAMS": "Parameter file", "VALUES": "Values", "PRIORS": "Priors"}


def recorded_run(folder: Path, blind: bool | None) -> RunRecord:
    """The finished run or, if its store has grown or been replaced since, the unfinished one.

    It is blind if `blind` says so or, by default, if its result or its latest job was.
    """
    store = _Outline.open(folder / STORE) if (folder / STORE).exists() else None
    store_id = store.manifest["id"] if store else None
    if chain := _own_chain(folder, store_id):
        store_id = chain.metadata[STORE_ID_KEY]
    elif store is None:
        raise SbiError(f"{folder} is not a run: it holds neither a store nor a finished chain.")
    progress, result = (read_record(folder / name, store_id) for name in (PROGRESS, RESULT))
    from_chain = _of_chain(chain, store) if chain else None

    if result and (store is None or result.planned == store.next_index):
        record = result
    elif chain and from_chain and not (store and _has_grown(store, chain)):
        record = from_chain
    else:
        assert store
        known = progress or result or from_chain or RunRecord()
        record = _with_store(replace(known, chain=None, result=None), store)
    if blind is None:
        said = [item.is_blind for item in (progress, result, from_chain) if item]
        if not said:
            log.warning("Nothing says if this run is blind, so it is taken to be (--no-blind).")
        blind = any(said) or not said
    return replace(record, is_blind=blind)


def saved_target(folder: Path, record: RunRecord) -> Target | None:
    with suppress(SbiError):
        if record.result and (model := load(folder)).origin.store_id == record.store_id:
            return model.target
    return None


class _WithoutVectors(dict[int, Outcome]):
    def __setitem__(self, index: int, outcome: Outcome) -> None:
        super().__setitem__(index, replace(outcome, theory=None, draws=None))


class _Outline(Store):
    """A store without its vectors and covariances, which can fill a login node's memory."""

    @classmethod
    def open(cls, folder: Path | str) -> Store:
        store = cls(read_manifest(Path(folder)), {})
        store.outcomes = _WithoutVectors()
        try:
            store._read_journal(Path(folder) / JOURNAL)
        except OSError, ValueError, KeyError, TypeError:
            raise SbiError(f"{Path(folder) / JOURNAL} cannot be read.") from None
        return store


def _own_chain(folder: Path, store_id: str | None) -> ChainFile | None:
    """The spare copy comes first, since another sampler may have written over the other."""
    for suffix, read in ((".txt", read_chain_file), (".fits", read_fits_chain)):
        for path in (folder / f"chain{suffix}", folder.with_name(folder.stem + suffix)):
            with suppress(SbiError):
                found = (chain := read(path)).metadata.get(STORE_ID_KEY)
                if found and store_id in (found, None):
                    return chain
    return None


def _has_grown(store: Store, chain: ChainFile) -> bool:
    spent = store.next_index + store.manifest.get("other_evaluations", 0)
    return spent > int(chain.metadata.get("simulations", spent))


def _with_store(record: RunRecord, store: Store) -> RunRecord:
    manifest = store.manifest
    versions = record.versions or {"cosmosis-sbi": manifest.get("sbi_version", "unknown")}
    record = replace(record, truth=manifest["truth"], versions=versions)
    return replace(
        record.with_prior(prior_from_record(manifest["prior"])), attempts=Attempts.of(store)
    )


def _of_chain(file: ChainFile, store: Store | None) -> RunRecord:
    """For a run from before there were records, or one that has lost its own."""
    metadata, names = file.metadata, [name for name in file.columns if "--" in name]
    varied = int(metadata.get("n_varied", len(names)))
    table = np.column_stack([file.columns[name] for name in names])
    config = {title: "\n".join(embedded_lines(file, kind)) for kind, title in _INI_FILES.items()}
    record = RunRecord(
        store_id=metadata[STORE_ID_KEY],
        is_blind=is_blind(file),
        parameters=names[:varied],
        ranges=prior_ranges(file),
        truth=true_values(file),
        config={title: text.strip() for title, text in config.items() if text.strip()},
        versions={"cosmosis-sbi": metadata.get("sbi_version", "unknown")},
        chain=Chain.of(names, varied, table, file.columns.get("post")),
        result=Result(
            metadata.get("verdict", "The chain's header holds no verdict."),
            metadata.get("trusted", metadata.get("converged")) == "True",
            Diagnostics(_checks(metadata), None, None, None, None),
            _evidence(metadata),
        ),
    )
    return _with_store(record, store) if store else record


def _checks(metadata: dict[str, str]) -> list[Check]:
    checks = []
    for key, text in metadata.items():
        if key.startswith("check:"):
            outcome, _, finding = text.partition(": ")
            passed = {"passed": True, "FAILED": False}.get(outcome)
            checks.append(Check(key.removeprefix("check:"), passed, finding))
    return checks


def _evidence(metadata: dict[str, str]) -> Evidence | None:
    with suppress(KeyError, ValueError):
        numbers: dict[str, Any] = {
            item.name: float(metadata[item.name]) for item in fields(Evidence) if item.type is float
        }
        return Evidence(**numbers, of=metadata["log_z_of"])
    return None
