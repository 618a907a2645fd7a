"""Resume the store that a pipeline has filled, or start one."""

import logging
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

from sbi_sampler import __version__
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE, shown
from sbi_sampler.core.prior_records import prior_to_record
from sbi_sampler.core.seeds import digest
from sbi_sampler.cosmosis.discovery.probe import (
    EXTRA_OUTPUT,
    checked_prior,
    run_fingerprint,
    start_store,
)
from sbi_sampler.cosmosis.discovery.staleness import (
    changes_at_set_up,
    changes_when_run,
    held_by_modules,
)
from sbi_sampler.cosmosis.gaussian_mock import mocks_in
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.pipeline.fingerprint import sources_now
from sbi_sampler.cosmosis.simulator import stored_recipe
from sbi_sampler.execution.exits import raise_if_stopped
from sbi_sampler.runs.fingerprint import Fingerprint, changes
from sbi_sampler.runs.folder import matching_store
from sbi_sampler.runs.recheck import changed_priors
from sbi_sampler.runs.redaction import Redaction
from sbi_sampler.simulation.store import Store

log = logging.getLogger(__name__)


def open_store(
    pipeline: Any, settings: SamplerSettings, folder: Path | None, redaction: Redaction
) -> tuple[Store, bool]:
    """The store, and whether it is resumed. Without a run `folder`, it stays in memory."""
    if settings.stage != "all" and folder is None:
        raise SbiError(f"stage = {settings.stage} needs an [output] filename, for the store.")
    # The two stages share one file of options, and simulating needs no GPU.
    checked = replace(settings, device="cpu") if settings.stage == "simulate" else settings
    prior, store = checked_prior(pipeline, checked), None

    def recheck(stored: Store) -> list[str]:
        if changed := changed_priors(stored.manifest["prior"], prior_to_record(prior)):
            return changed
        if settings.stage == "train":
            return _changes_without_running(pipeline, stored)
        changed = changes_when_run(pipeline, stored, stored_recipe(stored), redaction)
        raise_if_stopped()  # a signal that a module swallowed would pass for a change
        if changed and stored.folder and stored.folder.name == STORE:
            for mock in mocks_in(pipeline):  # it came from the same stale model
                mock.forget_observation()
        return changed

    if folder:
        current = run_fingerprint(pipeline, settings)
        store = matching_store(
            folder,
            lambda stored: changes(stored, _as_then(stored, current, pipeline)),
            recheck,
            required=settings.stage == "train",
        )
    is_resumed = store is not None
    if store and store.folder:
        log.info(f"resuming from {len(store.outcomes)} simulations in {shown(store.folder)}")
    else:
        store = start_store(pipeline, prior, settings, None)
        raise_if_stopped()  # a signal that a module swallowed would be stored as its failure
        store.manifest["sbi_version"] = __version__
    store.outcomes = {index: redaction(outcome) for index, outcome in store.outcomes.items()}
    if folder and store.folder is None:
        store.save(folder / STORE)
    return store, is_resumed


def _as_then(stored: Fingerprint, current: Fingerprint, pipeline: Any) -> Fingerprint:
    """`current` with the source files of `stored`, and without strain columns that it never had."""
    saves = list(pipeline.extra_saves)
    while saves and saves[-1][0].lower() == "support" and digest(saves) != stored.get(EXTRA_OUTPUT):
        saves.pop()
    return sources_now(stored, pipeline.modules) | current | {EXTRA_OUTPUT: digest(saves)}


def _changes_without_running(pipeline: Any, store: Store) -> list[str]:
    readers, held = stored_recipe(store).readers(), held_by_modules(pipeline)
    is_held = store.manifest.get("held") or [not reader.part.data for reader in readers]
    return [
        label for reader in compress(readers, is_held) for label in changes_at_set_up(reader, held)
    ]
