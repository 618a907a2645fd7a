"""A run keeps its files in a folder beside its chain, `<name>.sbi`."""

import re
from pathlib import Path

from sbi_sampler.core.errors import SbiError

SUFFIX, STORE = ".sbi", "store"
STORE_ID_KEY = "sbi_id"

_HEADER_BYTES = 2**20
_STORE_ID = re.compile(rb"(?i)%b\W+([0-9a-f]{32})" % STORE_ID_KEY.encode())


def run_folder_of(chain: Path | str) -> Path:
    chain = Path(chain)
    return chain.parent / (chain.name.removesuffix(".txt").removesuffix(".fits") + SUFFIX)


def named_run_folder(run: Path) -> Path:
    """A user names a run by its chain or by its folder, which has any name if Python made it."""
    return run if run.suffix == SUFFIX or (run / STORE).is_dir() else run_folder_of(run)


def store_id_in(chain: Path) -> str | None:
    """From the header of a text or FITS chain. None if another sampler wrote it."""
    with chain.open("rb") as file:
        found = _STORE_ID.search(file.read(_HEADER_BYTES))
    return found[1].decode() if found else None


def named_store_id(run: Path) -> str | None:
    """None if `run` is a folder, or a chain that is not written yet."""
    if not run.is_file():
        return None
    if store_id := store_id_in(run):
        return store_id
    raise SbiError(f"{run} is not a run: the sbi sampler did not write it. Name a {SUFFIX} folder.")


def shown(path: Path) -> Path:
    """For a message: as short as the user would have typed it."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def column_name(parameter: str) -> str:
    """One spelling for `Section/Name` and `section--name`."""
    return parameter.lower().replace("/", "--")
