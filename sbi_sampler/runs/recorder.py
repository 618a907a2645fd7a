"""A run's record and report. Neither may ever cost it a simulation or its chain."""

import glob
import logging
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sbi_sampler import __version__
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import SUFFIX, shown
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import SECTION, Settings
from sbi_sampler.core.target import Target
from sbi_sampler.inference.posterior import Posterior, Round
from sbi_sampler.model.model import MODEL
from sbi_sampler.report.places import PAGE, remove_figures
from sbi_sampler.report.record import NUMBER, RECORD_FILE, Attempts, RunRecord, installed_versions
from sbi_sampler.runs.redaction import anonymous
from sbi_sampler.simulation.store import Store

log = logging.getLogger(__name__)

_RECORDS = PROGRESS, RESULT = "progress.npz", "result.npz"
_OPTION = re.compile(r"(\S[^=]*=)?(.*)")


class Recorder:
    """For the run in `folder`, whose simulations are in `store`. With none, it does nothing."""

    def __init__(
        self,
        folder: Path | None,
        store: Store,
        prior: Prior,
        settings: Settings,
        config: Mapping[str, str],
        *,
        is_private: bool,
        truth: Mapping[str, float],
    ) -> None:
        self._folder, self._store, self._settings = folder, store, settings
        self._record = RunRecord(
            store_id=store.manifest["id"],
            is_blind=settings.blind,
            is_private=is_private,
            truth=dict(truth),
            config=dict(config),
            versions=installed_versions() | {"cosmosis-sbi": __version__},
        ).with_prior(prior)

    def start(self) -> None:
        """An earlier job's rounds stand until this one has learned some."""
        if folder := self._folder:
            earlier = (read_record(folder / name, self._record.store_id) for name in _RECORDS)
            self.watch(next((record.rounds for record in earlier if record), ()))

    def watch(self, rounds: Sequence[Round]) -> None:
        with _only_warning("The record of this round was not saved"):
            self._save(replace(self._record, rounds=rounds), PROGRESS)

    def save_model(self, posterior: Posterior) -> None:
        if self._folder:
            posterior.model.save(self._folder / MODEL)

    def finish(self, posterior: Posterior, derived: Sequence[str]) -> None:
        """Once the chain is in place. An earlier chain's report goes, even if none replaces it."""
        if not self._folder:
            return
        page = self._folder / PAGE
        with _only_warning("The chain is whole, but its report was not written"):
            for path in (page, self._folder / RESULT):
                path.unlink(missing_ok=True)
            remove_figures(page)
            record = replace(self._record, attempts=Attempts.of(self._store))
            record = record.with_posterior(posterior, derived)
            self._save(record, RESULT)
            (self._folder / PROGRESS).unlink(missing_ok=True)
            if self._settings.report:
                write_run_page(record, page, self._folder.stem, posterior.target)
                log.info(f"report: {shown(page)}")

    def _save(self, record: RunRecord, name: str) -> None:
        """Values are kept even if the run is blind, as they are in its chain."""
        if self._folder:
            record = replace(_redacted(record, is_blind=False), planned=self._store.next_index)
            RECORD_FILE.write(self._folder / name, record)


def was_blind(folder: Path, store_id: str) -> bool | None:
    """None unless the run in `folder`, or a kept chain of it, has a result from that store."""
    if (latest := read_record(folder / PROGRESS, store_id)) and latest.is_blind:
        return True  # a job that is under way has made it blind
    kept = folder.parent.glob(f"{glob.escape(folder.stem)}.kept-*{SUFFIX}")
    records = (read_record(home / RESULT, store_id) for home in (folder, *sorted(kept)))
    return next((record.is_blind for record in records if record), None)


def read_record(path: Path, store_id: str | None) -> RunRecord | None:
    """None unless the record is whole, and from the store `store_id`."""
    if not path.exists():
        return None
    try:
        record = RECORD_FILE.read(path)
    except SbiError as error:
        log.warning(f"{error} It is passed over.")
        return None
    return record if isinstance(record, RunRecord) and record.store_id == store_id else None


def write_run_page(record: RunRecord, page: Path, title: str, target: Target | None) -> None:
    if "matplotlib.pyplot" not in sys.modules:  # which would look for a display
        import matplotlib

        matplotlib.use("agg")
    from sbi_sampler.report.page import write_page

    write_page(_redacted(record, is_blind=record.is_blind), page, title, target)


def _redacted(record: RunRecord, *, is_blind: bool) -> RunRecord:
    """Stricter than the log: whole numbers are hidden too, since a mock's truth may be one."""

    def clean(text: str, hides_numbers: bool) -> str:
        text = anonymous(text) if record.is_private else text
        return NUMBER.sub("#", text) if hides_numbers else text

    def options(text: str) -> Iterator[str]:
        section = ""
        for line in text.splitlines():
            if re.fullmatch(r"\[.*\]", line):
                yield (section := line)
            elif parts := _OPTION.fullmatch(line):
                yield (parts[1] or "") + clean(parts[2], is_blind and section != f"[{SECTION}]")

    config = {title: "\n".join(options(text)) for title, text in record.config.items()}
    if attempts := record.attempts:
        causes = [(clean(text, is_blind), count) for text, count in attempts.causes]
        attempts = replace(attempts, causes=causes)
    return replace(record, config=config, attempts=attempts)


@contextmanager
def _only_warning(consequence: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, SbiError | OSError) else type(error).__name__
        log.warning(f"{consequence}: {cause}")
