"""A run keeps its files in a folder beside its chain, `<name>.sbi`."""

from pathlib import Path

SUFFIX, STORE = ".sbi", "store"


def run_folder_of(chain: Path | str) -> Path:
    chain = Path(chain)
    return chain.parent / (chain.name.removesuffix(".txt").removesuffix(".fits") + SUFFIX)


def named_run_folder(run: Path) -> Path:
    """A user names a run by its chain or by its folder, which has any name if Python made it."""
    return run if run.suffix == SUFFIX or (run / STORE).is_dir() else run_folder_of(run)


def column_name(parameter: str) -> str:
    """One spelling for `Section/Name` and `section--name`."""
    return parameter.lower().replace("/", "--")
