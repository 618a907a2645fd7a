"""`sampler = sbi`."""

import logging
from contextlib import ExitStack, closing
from dataclasses import asdict

from cosmosis.runtime import logs, process_pool
from cosmosis.samplers.sampler import ParallelSampler

from sbi_sampler import __version__
from sbi_sampler.cosmosis import chain
from sbi_sampler.cosmosis.executors import Executors
from sbi_sampler.cosmosis.exits import errors_end_the_job
from sbi_sampler.cosmosis.options import read_settings
from sbi_sampler.cosmosis.output_guard import STORE_ID_KEY, guard_outputs
from sbi_sampler.cosmosis.probe import checked_prior, run_fingerprint, start_store
from sbi_sampler.cosmosis.run_folder import STORE, matching_store
from sbi_sampler.cosmosis.score_module import compressors_in
from sbi_sampler.cosmosis.stored_problem import describe, stored_problem, stored_recipe
from sbi_sampler.report.constraints import constraints_table
from sbi_sampler.report.progress import log_to_console
from sbi_sampler.simulation.store import Store
from sbi_sampler.workflow.posterior import Posterior

log = logging.getLogger(__name__)


class SbiSampler(ParallelSampler):
    parallel_output = False
    internal_resume = True
    sampler_outputs = chain.COLUMNS

    def config(self) -> None:
        self._is_done = False
        self._pending = getattr(self.output, "pending_chain", None)

    def is_converged(self) -> bool:
        return self._is_done

    def worker(self) -> None:
        with errors_end_the_job(self.pool), Executors(self.pipeline, self.pool) as executors:
            executors.serve()

    def execute(self) -> None:
        with errors_end_the_job(self.pool), ExitStack() as cleanup:
            if self._pending:  # a caller that catches the error may want to run again
                cleanup.push(lambda error, *_: error and self._pending.release())
            self._run(cleanup)
        self._is_done = True

    def _run(self, cleanup: ExitStack) -> None:
        from sbi_sampler.workflow.rounds import run_rounds  # slow to import, and only the root's

        self._settings = settings = read_settings(self.ini)
        prior = checked_prior(self.pipeline, settings)
        executors = cleanup.enter_context(Executors(self.pipeline, self.pool))
        folder = self._pending.folder if self._pending else None
        store = folder and matching_store(folder, run_fingerprint(self.pipeline, settings))
        if store:
            log.info(f"resuming from {len(store.outcomes)} simulations in {store.folder}")
        else:
            store = start_store(self.pipeline, prior, settings, folder and folder / STORE)
        cleanup.enter_context(closing(store))

        for line in describe(store):
            log.info(line)
        compressors = compressors_in(self.pipeline.modules)
        problem = stored_problem(store, compressors[0].choices() if compressors else None)
        executor = executors.start(stored_recipe(store), settings.time_limit)
        self._write(run_rounds(problem, settings, store, executor), store)

    def _write(self, posterior: Posterior, store: Store) -> None:
        names = [name.lower() for name in self.pipeline.output_names()]
        rows = chain.chain_rows(self.pipeline, posterior)
        is_blind = self._settings.blind or self.ini.getboolean(
            "output", "blinding-header", fallback=False
        )
        truth = {} if is_blind else store.manifest["truth"]
        metadata = {
            "sampler": "weighted_metropolis",  # the name under which cosmosis-postprocess reads it
            STORE_ID_KEY: store.manifest["id"],
            "sbi_version": __version__,
            **{
                name: value
                for name, value in asdict(self._settings).items()
                if value not in ("", None)
            },
            "blind": is_blind,
            "simulations": posterior.simulations,
            "converged": posterior.converged,
            "verdict": posterior.verdict,
            **{
                f"error:{n}": f"{e:.2g}"
                for n, e in zip(store.manifest["derived"], posterior.derived_errors, strict=True)
            },
            **{f"truth:{name}": value for name, value in truth.items()},
        }
        for key, value in metadata.items():
            self.output.metadata(key, value)
        for row in rows.tolist():
            self.output.parameters(row)
        self.distribution_hints.set_from_sample(posterior.samples, rows[:, -2])
        self.pipeline.run_count += posterior.simulations
        self.pipeline.run_count_ok += posterior.simulations - posterior.failures

        if not is_blind:
            for line in constraints_table(names, rows[:, : len(names)], truth=truth):
                log.info(line)
        if self._pending:
            root = self._pending.folder / "getdist"
            chain.write_getdist(root, names, self.pipeline.nvaried, rows, posterior)
            self._pending.store_id = store.manifest["id"]

        close = self.output.close

        def close_with_verdict() -> None:  # CosmoSIS logs its totals between now and then
            close()
            log.log(logging.INFO if posterior.converged else logging.WARNING, posterior.verdict)

        self.output.close = close_with_verdict


def register() -> None:
    """Defining the class registered the sampler. This mends what CosmoSIS does around it."""
    log_to_console(logging.INFO if logs.is_enabled_for(logging.WARNING) else logging.WARNING)
    guard_outputs(SbiSampler.name)
    # Under --smp, CosmoSIS crashes on a missing attribute as soon as any sampler finishes.
    process_pool.Pool.allreduce = lambda _, count: count
