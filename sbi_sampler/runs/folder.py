"""The folder beside the chain, `<name>.sbi`, that holds a run's stores."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE, SUFFIX, named_run_folder, named_store_id, shown
from sbi_sampler.core.storage.files import lock, unused_path
from sbi_sampler.runs.fingerprint import Fingerprint
from sbi_sampler.simulation.store import MANIFEST, Store, read_manifest

log = logging.getLogger(__name__)

PLANNED_MARK = "simulations_planned"


def named_store(run: Path) -> Store:
    """The store that made the chain `run` or, if it is a folder, the one in use there."""
    if not (store_id := named_store_id(run)):
        return current_store(run)
    if folder := store_with_id(named_run_folder(run), store_id):
        return Store.open(folder)
    raise SbiError(f"The store that made {run} is not in {_home_of(named_run_folder(run))}.")


def current_store(run: Path) -> Store:
    """The store in use by a run that is named by its chain, its folder, or the store's folder."""
    is_store = (run / MANIFEST).exists() or not run.name
    folder = run if is_store else named_run_folder(run) / STORE
    if not folder.exists():
        raise SbiError(f"{run} is not a run: there is no {folder}.")
    return Store.open(folder)


def store_with_id(folder: Path, store_id: str) -> Path | None:
    """Among those of the run in `folder`, kept or in use."""
    for store in sorted({*folder.glob(f"{STORE}*"), *_home_of(folder).glob(f"{STORE}*")}):
        with suppress(SbiError):
            if read_manifest(store).get("id") == store_id:
                return store
    return None


def _home_of(folder: Path) -> Path:
    """A kept chain's store stays with the run, which may go back to it."""
    return folder.parent / re.sub(rf"\.kept-\d+(?=\{SUFFIX}$)", "", folder.name)


def claim(folder: Path) -> BinaryIO:
    """Hold the run until the returned file closes, or this process ends."""
    try:
        return lock(folder / "lock", wait=False)
    except BlockingIOError:
        raise SbiError(
            f"Another run is using {folder}. Wait for it, or change [output] filename. "
            "(Under mpirun, cosmosis needs --mpi.)"
        ) from None
    except OSError as error:
        raise SbiError(f"Cannot write to {folder}: {error.strerror}.") from None


def matching_store(
    folder: Path,
    changes: Callable[[Fingerprint], list[str]],
    recheck: Callable[[Store], list[str]],
    *,
    required: bool = False,
) -> Store | None:
    """The store that this pipeline filled, if there is one. Any other is kept under a new name.

    `changes` says how the pipeline differs from a stored fingerprint. If it does not, `recheck`
    says how it differs from what the store holds.
    """

    def opened(path: Path) -> Store | list[str]:
        return changes(read_manifest(path).get("fingerprint", {})) or Store.open(path)

    active, store, reason = folder / STORE, None, f"{folder} holds no simulations."
    if active.exists():
        found = opened(active)
        if changed := recheck(found) if isinstance(found, Store) else found:
            reason = f"The stored simulations do not apply, as this changed: {', '.join(changed)}."
        elif isinstance(found, Store):
            store = found
    for kept in sorted(folder.glob(f"{STORE}.kept-*"), key=lambda path: -path.stat().st_mtime):
        with suppress(SbiError):  # one that cannot be read or checked is in nobody's way
            if not store and isinstance(found := opened(kept), Store) and not recheck(found):
                store = found
    match = store.folder if store else None
    if store and not store.batches:  # a journal can be cut to nothing
        store = None
    if store is None and required:
        raise SbiError(f"{reason} Run with stage = simulate first.")

    if match != active and active.exists():
        log.warning(f"{reason} They are kept in {shown(active.rename(unused_path(active)))}.")
    if store and match and match != active:
        log.info(f"going back to {shown(match)}, which matches the pipeline")
        store.folder = match.rename(active)
    return store
