"""One pipeline, one method, and the folder in which the figures share their work."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE
from sbi_sampler.core.seeds import digest
from sbi_sampler.cosmosis.options import SamplerSettings, read_settings
from sbi_sampler.cosmosis.pipeline.executors import Executors
from sbi_sampler.cosmosis.run_store import open_store
from sbi_sampler.cosmosis.score_module import compressors_in
from sbi_sampler.cosmosis.simulator import stored_recipe
from sbi_sampler.methods.choose import choose_learner
from sbi_sampler.methods.schedule import Schedule
from sbi_sampler.paper.columns import Columns
from sbi_sampler.runs.data_changes import with_data
from sbi_sampler.runs.drive import retry_failures
from sbi_sampler.runs.folder import claim
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.runs.redaction import RedactedRecipe, Redaction
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Executor
from sbi_sampler.simulation.store import Store


@dataclass(frozen=True)
class Study:
    """`probe` holds the pipeline's first runs, which every store in `folder` starts from.

    Each simulation keeps its noise-free vector and one draw, so it serves either method.
    """

    pipeline: Any
    settings: SamplerSettings
    problem: Problem
    columns: Columns
    probe: Store
    executor: Executor
    processes: int
    redaction: Redaction
    folder: Path
    _stores: dict[Path, Store] = field(default_factory=dict)
    _filled: set[Path] = field(default_factory=set)

    @property
    def is_paper(self) -> bool:
        return self.settings.method == "paper"

    @property
    def schedule(self) -> Schedule:
        return choose_learner(self.problem, self.settings).schedule

    @property
    def truth(self) -> dict[str, float]:
        """That of a mock observation, unless the run is blind."""
        truth = {} if self.settings.blind else self.probe.manifest["truth"]
        table = self.columns.completed({name: np.array([v]) for name, v in truth.items()})
        return {name: float(values[0]) for name, values in table.items()}

    def home(self, kind: str, *identity: Any) -> Path:
        """A folder for the work that `identity` decides."""
        return self.folder / f"{kind}-{digest(identity)[:10]}.sbi"

    def store(self, home: Path) -> Store:
        """A new one stays in memory until it is being filled."""
        if home not in self._stores and (home / STORE).exists():
            self._stores[home] = Store.open(home / STORE)
        elif home not in self._stores:
            self._stores[home] = store = Store.create(None, self.probe.manifest, self.probe.arrays)
            for batch in self.probe.batches.values():
                store.add_batch(batch)
            store.outcomes.update(self.probe.outcomes)
        return self._stores[home]

    @contextmanager
    def filling(self, home: Path) -> Iterator[Store]:
        store = self.store(home)
        try:
            if store.folder is None:
                store.save(home / STORE)
            elif home not in self._filled:
                retry_failures(store, self.executor)
            self._filled.add(home)
            yield store
        finally:
            store.close()

    def require_fixed_covariance(self) -> None:
        """For the figures that change the observation, or compress it themselves."""
        if not self.problem.declared:
            raise SbiError("This figure needs a covariance that does not vary with the parameters.")
        observation, outcomes = self.problem.observation, list(self.probe.outcomes.values())
        with_data(self.probe, self.problem, outcomes, np.ones(len(observation), bool), observation)


@contextmanager
def open_study(pipeline: Any, method: str, output: Path, pool: Any) -> Iterator[Study]:
    """`pool` is CosmoSIS's, or anything with the `size` of a local one."""
    given = read_settings(pipeline.options)
    if given.noise_draws not in (None, 1):
        raise SbiError("The figures take one noisy draw a simulation. Remove [sbi] noise_draws.")
    papers = replace(
        given,
        method="paper",
        mode="active",
        compression="fixed",
        parameters="",
        nuisance="truncate",
        simulations=None,
        noise_draws=None,
        stage="all",
    )
    is_private = pipeline.options.getboolean("output", "privacy", fallback=True)
    redaction = Redaction(is_private, given.blind)
    with ExitStack() as cleanup:
        cleanup.enter_context(claim(folder := output / "runs"))
        executors = cleanup.enter_context(Executors(pipeline, pool))
        executors.assemble(given.setup_wait)
        probe, _ = open_store(pipeline, papers, folder, redaction)
        problem, settings = _gaussian_problem(pipeline, probe), papers
        if method != "paper":
            settings = replace(
                papers, method=method, compression="adaptive", noise_draws=given.noise_draws
            )
            problem = problem if given.noise_draws else problem.without_declared_draws()
        fixed = {
            str(parameter).lower(): parameter.start
            for parameter in pipeline.fixed_params
            if isinstance(parameter.start, int | float)
        }
        recipe = RedactedRecipe(stored_recipe(probe), redaction)
        yield Study(
            pipeline,
            settings,
            problem,
            Columns(problem.prior, problem.derived_names, fixed),
            probe,
            executors.start(recipe, given.time_limit),
            pool.size,
            redaction,
            # A pipeline that changes gets a new probe, and so starts afresh beside the old work.
            folder / probe.manifest["id"][:8],
        )


def _gaussian_problem(pipeline: Any, probe: Store) -> Problem:
    choices = [replace(c.choices(), keep=None) for c in compressors_in(pipeline.modules)]
    problem = stored_problem(probe, choices[0] if choices else None)
    if not stored_recipe(probe).layout.is_declared:
        raise SbiError(
            "The figures need a Gaussian likelihood, and this pipeline simulates its own noise."
        )
    if all(outcome.failure for outcome in probe.outcomes.values()):
        raise SbiError(f"All of the first evaluations failed: {probe.outcomes[0].failure}")
    return problem
