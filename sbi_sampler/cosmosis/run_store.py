"""Resume the store that a pipeline has filled, or start one."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbi_sampler import __version__
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE
from sbi_sampler.cosmosis.discovery.probe import checked_prior, run_fingerprint, start_store
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.pipeline.fingerprint import sources_now
from sbi_sampler.execution.exits import raise_if_stopped
from sbi_sampler.runs.fingerprint import changes
from sbi_sampler.runs.folder import matching_store
from sbi_sampler.runs.redaction import Redaction
from sbi_sampler.simulation.store import Store

log = logging.getLogger(__name__)


def open_store(
    pipeline: Any, settings: SamplerSettings, folder: Path | None, redaction: Redaction
) -> Store:
    """Without a run `folder`, the store stays in memory."""
    if settings.stage != "all" and folder is None:
        raise SbiError(f"stage = {settings.stage} needs an [output] filename, for the store.")
    # The two stages share one file of options, and simulating needs no GPU.
    checked = replace(settings, device="cpu") if settings.stage == "simulate" else settings
    prior, store = checked_prior(pipeline, checked), None
    if folder:
        current = run_fingerprint(pipeline, settings)
        store = matching_store(
            folder,
            lambda stored: changes(stored, sources_now(stored, pipeline.modules) | current),
            required=settings.stage == "train",
        )
    if store:
        log.info(f"resuming from {len(store.outcomes)} simulations in {store.folder}")
    else:
        with redaction.of_prints():
            store = start_store(pipeline, prior, settings, None)
        raise_if_stopped()  # a signal that a module swallowed would be stored as its failure
        store.manifest["sbi_version"] = __version__
    store.outcomes = {index: redaction(outcome) for index, outcome in store.outcomes.items()}
    if folder and store.folder is None:
        store.save(folder / STORE)
    return store
