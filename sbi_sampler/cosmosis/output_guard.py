"""Keep CosmoSIS from emptying a chain that is wanted.

CosmoSIS truncates the output file before a sampler can look at it. Ours is therefore written inside
the run's folder and moved into place when it is whole; a chain from another run is renamed first.
"""

import fcntl
import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import cosmosis.main
import cosmosis.output

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.files import unused_path
from sbi_sampler.cosmosis.exits import errors_end_the_job
from sbi_sampler.cosmosis.run_folder import claim, run_folder_of

log = logging.getLogger(__name__)

STORE_ID_KEY = "sbi_id"
_EXTENSIONS = {"text": ".txt", "txt": ".txt", "textcolumn": ".txt", "fits": ".fits"}
_HEADER_BYTES = 2**20


class PendingChain:
    def __init__(self, final: Path) -> None:
        self.final, self.folder = final, run_folder_of(final)
        self.partial = self.folder / f"unfinished_chain{final.suffix}"
        self.store_id: str | None = None
        self._claim = claim(self.folder)
        _require_idle(final)

    def finish(self) -> None:
        """The same store gives the same or a better chain, so only that one is replaced."""
        if self.store_id:
            if self.final.exists() and self.store_id.encode() not in _header(self.final):
                _keep(self.final)
            self.partial.replace(self.final)
        self.release()

    def release(self) -> None:
        self._claim.close()


def guard_outputs(our_name: str) -> None:
    """Wrap CosmoSIS's `setup_output`, once."""
    setup_output = cosmosis.main.setup_output
    if hasattr(setup_output, "__wrapped__"):
        return

    @functools.wraps(setup_output)
    def guarded(sampler_class: Any, number: int, ini: Any, pool: Any, *rest: Any) -> Any:
        opener = _open_ours if sampler_class.name == our_name else _open_theirs
        opener = functools.partial(opener, cosmosis.output.output_from_options)
        with errors_end_the_job(pool), mock.patch("cosmosis.output.output_from_options", opener):
            return setup_output(sampler_class, number, ini, pool, *rest)

    cosmosis.main.setup_output = guarded


def _open_ours(opener: Callable[..., Any], options: dict[str, Any], resume: bool) -> Any:
    if (path := _chain_path(options)) is None:
        return opener(options, resume)
    pending = PendingChain(path)
    try:
        output = opener({**options, "filename": str(pending.partial)}, False)
    except RuntimeError as error:  # FITS output without fitsio
        raise SbiError(f"Cannot write {path}: install fitsio, or use format = text.") from error
    close = output.close

    def close_and_publish() -> None:
        close()
        pending.finish()

    output.close, output.pending_chain = close_and_publish, pending
    return output


def _open_theirs(opener: Callable[..., Any], options: dict[str, Any], resume: bool) -> Any:
    path = _chain_path(options)
    if path and path.exists() and STORE_ID_KEY.encode() in _header(path).lower():
        if options.get("parallel", 1) == 1:  # otherwise each rank writes under another name
            _keep(path)
    return opener(options, resume)


def _chain_path(options: dict[str, Any]) -> Path | None:
    extension = _EXTENSIONS.get(options.get("format", "text"))
    if extension is None or "filename" not in options:
        return None
    return Path(options["filename"].removesuffix(extension) + extension)


def _require_idle(chain: Path) -> None:
    """CosmoSIS holds this kind of lock on a chain that it is writing."""
    try:
        with chain.open("rb") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SbiError(f"Another run is writing {chain}. Change [output] filename.") from None
    except OSError:  # no chain, or no locks
        pass


def _header(chain: Path) -> bytes:
    with chain.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _keep(chain: Path) -> None:
    if chain.stat().st_size:
        log.info(f"The earlier chain {chain} is kept as {chain.rename(unused_path(chain))}.")
