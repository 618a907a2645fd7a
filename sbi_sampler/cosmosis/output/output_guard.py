"""Keep CosmoSIS from emptying a chain that is wanted.

CosmoSIS truncates the output file before a sampler can look at it. Ours is therefore written inside
the run's folder and copied into place when it is whole; a chain from another run is renamed first.
"""

import fcntl
import functools
import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import cosmosis.main
import cosmosis.output
from cosmosis.output import CosmoMCOutput, FitsOutput, TextColumnOutput, output_registry

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import run_folder_of
from sbi_sampler.core.storage.files import replacing, unused_path, write_error
from sbi_sampler.execution.exits import errors_end_the_job
from sbi_sampler.runs.folder import STORE_ID_KEY, claim

log = logging.getLogger(__name__)

_HEADER_BYTES = 2**20


class PendingChain:
    """Holds the run's lock. The chain is published only if `store_id` has been set."""

    def __init__(self, final: Path) -> None:
        self.final, self.folder = final, run_folder_of(final)
        self.partial = self.folder / f"unfinished_chain{final.suffix}"
        self.store_id: str | None = None
        self.output: Any = None
        _require_idle(final)
        self._claim = claim(self.folder)
        self.partial.unlink(missing_ok=True)

    def publish(self) -> None:
        """The same store gives the same or a better chain, so only that one is replaced."""
        assert self.store_id
        # The spare outlives a run of another sampler that has not loaded this guard.
        spare = self.partial.replace(self.folder / f"chain{self.final.suffix}")
        with replacing(self.final) as copy, spare.open("rb") as original:
            shutil.copyfileobj(original, copy)
            if self.final.exists() and self.store_id.encode() not in _header(self.final):
                _keep(self.final)

    def release(self) -> None:
        with suppress(AttributeError, OSError):  # or a full disk fails again as Python exits
            self.output._file.close()
        self.partial.unlink(missing_ok=True)
        self._claim.close()


def guard_outputs(our_name: str) -> None:
    """Wrap CosmoSIS's `setup_output`, once."""
    setup_output = cosmosis.main.setup_output
    if hasattr(setup_output, "__wrapped__"):
        return

    @functools.wraps(setup_output)
    def guarded(sampler_class: Any, number: int, ini: Any, pool: Any, *rest: Any) -> Any:
        stock = cosmosis.output.output_from_options
        if sampler_class.name == our_name:
            opener = functools.partial(_open_ours, pool, stock)
        else:
            opener = functools.partial(_open_theirs, stock)
        with errors_end_the_job(pool), mock.patch("cosmosis.output.output_from_options", opener):
            return setup_output(sampler_class, number, ini, pool, *rest)

    cosmosis.main.setup_output = guarded


def _open_ours(pool: Any, opener: Callable[..., Any], options: dict[str, Any], resume: bool) -> Any:
    if output_registry.get(options.get("format", "text")) is CosmoMCOutput:
        raise SbiError("Use [output] format = text: every run also writes the files GetDist reads.")
    if (path := _chain_path(options)) is None:
        log.warning("With no chain file there is no store, so this run cannot be resumed.")
        return opener(options, resume)
    pending = PendingChain(path)
    try:
        output = opener({**options, "filename": str(pending.partial)}, False)
    except RuntimeError:  # FITS output without fitsio
        pending.release()
        raise SbiError(f"Cannot write {path}: install fitsio, or use format = text.") from None
    close, pending.output = output.close, output

    def close_and_publish() -> None:
        with errors_end_the_job(pool):
            try:
                if pending.store_id:
                    close()
                    pending.publish()
                else:
                    with suppress(AttributeError):  # CosmoSIS cannot end a FITS file with no rows
                        close()
            except OSError as error:
                raise write_error(path, error) from None
            finally:
                pending.release()

    output.close, output.pending_chain = close_and_publish, pending
    return output


def _open_theirs(opener: Callable[..., Any], options: dict[str, Any], resume: bool) -> Any:
    path = _chain_path(options)
    is_one_file = options.get("parallel", 1) == 1  # otherwise each rank has a name of its own
    if is_one_file and path and path.exists():
        _require_idle(path)  # the second half of `sbi emcee` is a live run too
        if STORE_ID_KEY.encode() in _header(path).lower():
            _keep(path)
    return opener(options, resume)


def _chain_path(options: dict[str, Any]) -> Path | None:
    kind = output_registry.get(options.get("format", "text"), object)
    if not (issubclass(kind, TextColumnOutput | FitsOutput) and "filename" in options):
        return None
    return Path(options["filename"].removesuffix(kind.FILE_EXTENSION) + kind.FILE_EXTENSION)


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
        log.warning(f"The earlier chain {chain} is kept as {chain.rename(unused_path(chain))}.")
