"""The folder beside the chain, `<name>.sbi`, that holds a run's stores."""

import logging
from pathlib import Path
from typing import BinaryIO

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.files import lock, unused_path
from sbi_sampler.cosmosis.fingerprint import Fingerprint, changes
from sbi_sampler.simulation.store import MANIFEST, Store, read_manifest

log = logging.getLogger(__name__)

SUFFIX, STORE = ".sbi", "store"


def run_folder_of(chain: Path | str) -> Path:
    chain = Path(chain)
    return chain.with_name(chain.name.removesuffix(".txt").removesuffix(".fits") + SUFFIX)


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


def matching_store(folder: Path, current: Fingerprint) -> Store | None:
    """The store that this pipeline filled, if there is one. Any other is kept under a new name."""
    active = folder / STORE
    if (active / MANIFEST).exists():
        changed = changes(read_manifest(active)["fingerprint"], current)
        if not changed:
            return Store.open(active)
        kept = active.rename(unused_path(active))
        log.warning(
            f"The stored simulations do not apply, as this changed: {', '.join(changed)}. "
            f"They are kept in {kept}."
        )
    for kept in sorted(folder.glob(f"{STORE}.kept-*")):
        is_match = (kept / MANIFEST).exists() and not changes(
            read_manifest(kept)["fingerprint"], current
        )
        if is_match and not active.exists():
            log.info(f"Going back to {kept}, which matches the pipeline.")
            return Store.open(kept.rename(active))
    return None
