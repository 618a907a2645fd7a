"""Keep CosmoSIS from emptying a chain that is wanted.

CosmoSIS truncates the output file before a sampler can look at it. Ours is therefore written inside
the run's folder and copied into place when it is whole; a chain from another run is renamed first.
"""

import fcntl
import functools
import logging
import shutil
from collections.abc import Callable
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import cosmosis.main
import cosmosis.output
from cosmosis.output import CosmoMCOutput, FitsOutput, TextColumnOutput, output_registry

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import run_folder_of, shown, store_id_in
from sbi_sampler.core.storage.files import replacing, unused_path, write_error
from sbi_sampler.cosmosis.pipeline.home import home_of
from sbi_sampler.execution.exits import errors_end_the_job
from sbi_sampler.model.model import MODEL
from sbi_sampler.report.places import PAGE, figures_folder
from sbi_sampler.runs.folder import claim
from sbi_sampler.runs.recorder import RESULT
from sbi_sampler.runs.redaction import anonymous

log = logging.getLogger(__name__)

GETDIST, VERIFIED = "getdist", "verified"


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

    def make_way_for(self, store_id: str) -> None:
        """Before the files that belong to another store's chain are replaced."""
        if self.final.exists() and store_id_in(self.final) not in (None, store_id):
            _keep(self.final)

    def publish(self) -> None:
        """The same store gives the same or a better chain, so only that one is replaced."""
        assert self.store_id
        # The spare outlives a run of another sampler that has not loaded this guard.
        spare = self.partial.replace(self.folder / f"chain{self.final.suffix}")
        with replacing(self.final) as copy, spare.open("rb") as original:
            shutil.copyfileobj(original, copy)
            if self.final.exists() and store_id_in(self.final) != self.store_id:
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
            is_private = ini.getboolean("output", "privacy", fallback=True)
            opener = functools.partial(_open_ours, pool, is_private, stock)
        else:
            opener = functools.partial(_open_theirs, stock)
        with (
            errors_end_the_job(pool),
            chdir(home_of(ini)),
            mock.patch("cosmosis.output.output_from_options", opener),
        ):
            return setup_output(sampler_class, number, ini, pool, *rest)

    def write_header_at_home(output: Any, ini: Any, *rest: Any, **named: Any) -> None:
        with chdir(home_of(ini)):  # it reads the values and priors files again
            write_header(output, ini, *rest, **named)

    write_header = cosmosis.main.write_header_output
    cosmosis.main.setup_output, cosmosis.main.write_header_output = guarded, write_header_at_home


def _open_ours(
    pool: Any, is_private: bool, opener: Callable[..., Any], options: dict[str, Any], resume: bool
) -> Any:
    if output_registry.get(options.get("format", "text")) is CosmoMCOutput:
        raise SbiError("Use [output] format = text: every run also writes the files GetDist reads.")
    if (path := _chain_path(options)) is None:
        log.warning("With no chain file there is no store, so this run cannot be resumed.")
        return opener(options, resume)
    pending = PendingChain(path.absolute())  # a module may change the working folder
    try:
        output = opener({**options, "filename": str(pending.partial), "lock": "F"}, False)
    except RuntimeError:  # FITS output without fitsio
        pending.release()
        raise SbiError(f"Cannot write {path}: install fitsio, or use format = text.") from None
    close, comment, pending.output = output.close, output.comment, output

    def comment_without_paths(line: str) -> None:
        name, equals, value = line.partition("=")
        comment(name + equals + anonymous(value))

    if is_private:
        output.comment = comment_without_paths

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
        if store_id_in(path):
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


def _keep(chain: Path) -> None:
    """One of ours gets a run folder of its own, with the files that were made with it."""
    if not chain.stat().st_size:
        return
    kept, folder = unused_path(chain), run_folder_of(chain)
    if store_id_in(chain):
        page = folder / PAGE
        (beside := run_folder_of(kept)).mkdir(exist_ok=True)
        files = folder / MODEL, folder / RESULT, page, figures_folder(page)
        tables = (path for root in (GETDIST, VERIFIED) for path in folder.glob(f"{root}.*"))
        for path in filter(Path.exists, [*files, *tables]):
            if path.is_dir():
                shutil.copytree(path, beside / path.name, dirs_exist_ok=True)
            else:
                shutil.copyfile(path, beside / path.name)
    log.warning(f"The earlier chain {shown(chain)} is kept as {shown(chain.rename(kept))}.")
