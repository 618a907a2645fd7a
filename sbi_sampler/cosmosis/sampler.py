"""`sampler = sbi`."""

import atexit
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
from cosmosis.runtime import logs
from cosmosis.samplers.sampler import ParallelSampler

from sbi_sampler.core.errors import UNTRUSTED_STATUS
from sbi_sampler.core.progress import log_to_console
from sbi_sampler.cosmosis.options import is_blind, pipeline_config, read_settings
from sbi_sampler.cosmosis.output import chain
from sbi_sampler.cosmosis.output.output_guard import guard_outputs
from sbi_sampler.cosmosis.patches import blind_every_sampler, close_pools_once, mend_local_pools
from sbi_sampler.cosmosis.pipeline.executors import Executors
from sbi_sampler.cosmosis.run_store import open_store
from sbi_sampler.cosmosis.score_module import compressors_in
from sbi_sampler.cosmosis.simulator import stored_recipe
from sbi_sampler.execution.blinding import channels_closed
from sbi_sampler.execution.exits import errors_end_the_job, exit_in_the_end_with, report_crashes
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.runs.drive import next_step, retry_failures, run, waiting_simulations
from sbi_sampler.runs.folder import PLANNED_MARK
from sbi_sampler.runs.manifest import describe, stored_problem
from sbi_sampler.runs.recorder import Recorder
from sbi_sampler.runs.redaction import RedactedRecipe, Redaction
from sbi_sampler.simulation.store import Store

log = logging.getLogger(__name__)


class SbiSampler(ParallelSampler):
    parallel_output = False
    internal_resume = True
    sampler_outputs = chain.COLUMNS

    def config(self) -> None:
        self._is_done = False
        self._pending = getattr(self.output, "pending_chain", None)
        self._folder = self._pending.folder if self._pending else None
        if self.is_master():
            with self._ending_on_error():
                self._settings = read_settings(self.ini)
            names = self.pipeline.output_names()
            self._writer = chain.ChainWriter(self.output, names, self._settings, self._pending)

    def is_converged(self) -> bool:
        return self._is_done

    def worker(self) -> None:
        with (
            errors_end_the_job(self.pool),
            channels_closed(is_blind(self.ini)),
            Executors(self.pipeline, self.pool) as executors,
        ):
            executors.serve()

    def execute(self) -> None:
        with self._ending_on_error(), channels_closed(self._settings.blind):
            store, posterior = self._run()
            if posterior:
                self._write(posterior, store)
                self._end_with(posterior.verdict, posterior, store)
            else:
                self._end_with(next_step(store), None, store)
            self._mark_plan(store)
        failures = store.failures().total()
        self.pipeline.run_count += len(store.outcomes)
        self.pipeline.run_count_ok += len(store.outcomes) - failures
        self._is_done = True

    def _run(self) -> tuple[Store, Posterior | None]:
        settings = self._settings
        redaction = Redaction(
            self.ini.getboolean("output", "privacy", fallback=True), settings.blind
        )
        with ExitStack() as cleanup:
            executors = cleanup.enter_context(Executors(self.pipeline, self.pool))
            executors.assemble(settings.setup_wait)
            store, is_resumed = open_store(self.pipeline, settings, self._folder, redaction)
            cleanup.enter_context(closing(store))
            for line in describe(store):
                log.info(line)
            compressors = compressors_in(self.pipeline.modules)
            problem = stored_problem(store, compressors[0].choices() if compressors else None)
            self._recorder = recorder = Recorder(
                self._folder,
                store,
                problem.prior,
                settings,
                pipeline_config(self.ini, self.pipeline),
                is_private=redaction.private,
                truth=store.manifest["truth"],
            )
            recorder.start()
            executor = None
            if settings.stage != "train":
                recipe = RedactedRecipe(stored_recipe(store), redaction)
                executor = executors.start(recipe, settings.time_limit)
                if is_resumed:
                    retry_failures(store, executor)
            return store, run(problem, settings, store, executor, recorder.watch)

    def _write(self, posterior: Posterior, store: Store) -> None:
        store_id, truth = store.manifest["id"], store.manifest["truth"]
        self._writer.keep_columns(self.pipeline.nvaried + len(store.manifest["derived"]))
        log_posterior = self._writer.write(posterior, store_id, truth, self.pipeline.prior)
        hints = self.distribution_hints  # for the next sampler
        hints.set_from_sample(posterior.samples, log_posterior)
        hints.set_cov(np.atleast_2d(hints.get_cov()))

    def _mark_plan(self, store: Store) -> None:
        """For a job script, which must know whether to submit the simulation stage again."""
        if self._folder and waiting_simulations(store):
            (self._folder / PLANNED_MARK).touch()
        elif self._folder:
            (self._folder / PLANNED_MARK).unlink(missing_ok=True)

    def _end_with(self, verdict: str, posterior: Posterior | None, store: Store) -> None:
        """CosmoSIS has its totals still to log, and modules their clean-up to run.

        The report waits for the output to close, which publishes the chain. By then the other ranks
        have had their last message, so nothing in it can leave them waiting.
        """
        is_warning = posterior is not None and not posterior.trusted
        close, level = self.output.close, logging.WARNING if is_warning else logging.INFO
        is_last = self.ini.get("runtime", "sampler", fallback=self.name).split()[-1] == self.name

        def close_with_verdict() -> None:
            close()
            if posterior:
                self._recorder.finish(posterior, store.manifest["derived"])
            if is_last and _is_cosmosis_command():
                atexit.register(log.log, level, verdict)
            else:
                log.log(level, verdict)

        if is_warning and _is_cosmosis_command():
            exit_in_the_end_with(UNTRUSTED_STATUS)
        self.output.close = close_with_verdict

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        with errors_end_the_job(self.pool):
            try:
                yield
            except BaseException:
                if self._pending:  # a caller that catches the error may want to run again
                    self._pending.release()
                raise


def _is_cosmosis_command() -> bool:
    """Otherwise a script has called CosmoSIS, and may have more to do with its pool and its log."""
    return Path(sys.argv[0]).name == "cosmosis"


def register() -> None:
    """Defining the class registered the sampler. This mends what CosmoSIS does around it."""
    log_to_console(logging.INFO if logs.is_enabled_for(logging.WARNING) else logging.WARNING)
    guard_outputs(SbiSampler.name)
    report_crashes()
    if _is_cosmosis_command():
        close_pools_once()
        blind_every_sampler(SbiSampler.name)
    mend_local_pools()
