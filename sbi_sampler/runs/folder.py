"""The folder beside the chain, `<name>.sbi`, that holds a run's stores."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE, named_run_folder
from sbi_sampler.core.storage.files import lock, unused_path
from sbi_sampler.runs.fingerprint import Fingerprint
from sbi_sampler.simulation.store import MANIFEST, Store, read_manifest

log = logging.getLogger(__name__)

PLANNED_MARK = "simulations_planned"


STORE_ID_KEY = "sbi_id"


def named_store(run: Path) -> Store:
    """The store of a run that is named as above, or by the store's own folder."""
    is_store = (run / MANIFEST).exists() or not run.name
    folder = run if is_store else named_run_folder(run) / STORE
    if not folder.exists():
        raise SbiError(f"{run} is not a run: there is no {folder}.")
    return Store.open(folder)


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
    folder: Path, changes: Callable[[Fingerprint], list[str]], *, required: bool = False
) -> Store | None:
    """The store that this pipeline filled, if there is one. Any other is kept under a new name.

    `changes` says how the pipeline differs from a stored fingerprint.
    """

    def changes_since(store: Path) -> list[str]:
        return changes(read_manifest(store).get("fingerprint", {}))

    active, match, reason = folder / STORE, None, f"{folder} holds no simulations."
    if active.exists():
        if changed := changes_since(active):
            reason = f"The stored simulations do not apply, as this changed: {', '.join(changed)}."
        else:
            match = active
    for kept in sorted(folder.glob(f"{STORE}.kept-*"), key=lambda path: -path.stat().st_mtime):
        with suppress(SbiError):  # one that cannot be read is in nobody's way
            match = match or (None if changes_since(kept) else kept)
    store = Store.open(match) if match else None
    if store and not store.batches:  # a journal can be cut to nothing
        store = None
    if store is None and required:
        raise SbiError(f"{reason} Run with stage = simulate first.")

    if match != active and active.exists():
        log.warning(f"{reason} They are kept in {active.rename(unused_path(active))}.")
    if store and match and match != active:
        log.info(f"going back to {match}, which matches the pipeline")
        store.folder = match.rename(active)
    return store
