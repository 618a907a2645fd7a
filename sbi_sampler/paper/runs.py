"""The runs behind the figures. A finished one is kept, and never trained again."""

import functools
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler import __version__
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.storage.archive import Archive
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.methods.schedule import require_budget
from sbi_sampler.model.model import MODEL, Model, load
from sbi_sampler.paper.columns import Rows, Table
from sbi_sampler.paper.cost import Cost, learning_seconds
from sbi_sampler.paper.simulations import Borrower, Design, Linearisation, rows_of
from sbi_sampler.paper.study import Study
from sbi_sampler.runs import drive
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Outcome
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import DESIGN

log = logging.getLogger(__name__)

PAPERS_SIMULATIONS, PAPERS_LONGEST_RUN = 11_000, 17_000
_RESULT = "result.npz"
_TRIAL_SHARE = 0.7


@dataclass(frozen=True)
class Stage:
    """One round. `excess_loss` is the validation loss, less the entropy of the summaries' noise."""

    simulations: int
    excess_loss: float | None
    samples: Array


@dataclass(frozen=True)
class Result:
    table: Table
    peak: Array
    stages: Sequence[Stage]
    verdict: str

    @property
    def simulations(self) -> int:
        return self.stages[-1].simulations


_RESULT_FILE = Archive("cosmosis-sbi paper run", 1, {"result": Result, "stage": Stage})


class Run(ABC):
    def __init__(self, study: Study, label: str, settings: SamplerSettings, home: Path) -> None:
        self.study, self.label, self.settings, self.home = study, label, settings, home
        # Simulations outlive an upgrade. What was learned from them does not.
        self.learned = home / f"learned-{__version__}-{settings.samples}"

    @property
    def is_done(self) -> bool:
        return (self.learned / _RESULT).exists()

    @functools.cached_property
    def result(self) -> Result:
        if not self.is_done:
            posterior = self._run()
            assert posterior
            log.log(logging.INFO if posterior.trusted else logging.WARNING, posterior.verdict)
            posterior.model.save(self.learned / MODEL)
            _RESULT_FILE.write(self.learned / _RESULT, self._summed_up(posterior))
        return _RESULT_FILE.read(self.learned / _RESULT)

    @functools.cached_property
    def model(self) -> Model:
        _ = self.result
        return load(self.learned / MODEL)

    @abstractmethod
    def costs(self) -> list[Cost]: ...

    @abstractmethod
    def _run(self) -> Posterior | None: ...

    def _summed_up(self, posterior: Posterior) -> Result:
        columns, likelihood = self.study.columns, posterior.model.likelihood
        names, values = [*posterior.names, *columns.derived], [posterior.samples, posterior.derived]
        entropy = len(likelihood.observed) * np.log(2 * np.pi * np.e) / 2 - likelihood.offset
        stages = {  # a later fit to the same simulations replaces a trial fit
            past.simulations: Stage(
                past.simulations,
                None if past.validation_loss is None else past.validation_loss - entropy,
                past.samples,
            )
            for past in posterior.rounds
        }
        table = columns.completed(dict(zip(names, np.hstack(values).T, strict=True)))
        return Result(table, posterior.peak, list(stages.values()), posterior.verdict)


def budgets_for(runs: int, given: Sequence[int] | None) -> Sequence[int | None]:
    if given and len(given) not in (1, runs):
        raise SbiError(f"--simulations takes one number, or one for each of {runs} sets.")
    return [*given] * (runs // len(given)) if given else [None] * runs


def _deciding(study: Study, settings: SamplerSettings) -> tuple[Any, ...]:
    names = ("method", "mode", "compression", "parameters", "nuisance", "noise_draws")
    choices = study.problem.compression
    return *(getattr(settings, name) for name in names), choices.fiducial, choices.step


class ActiveRun(Run):
    """An ordinary run. Without `simulations`, it has `papers` or, by default, stops by itself."""

    def __init__(
        self,
        study: Study,
        simulations: int | None,
        papers: int = PAPERS_SIMULATIONS,
        names: Sequence[str] | None = None,
        nuisance: str = "truncate",
    ) -> None:
        simulations = simulations or (papers if study.is_paper else None)
        settings = replace(study.settings, simulations=simulations)
        schedule, count = study.schedule, len(study.problem.prior)
        label = f"active run of {simulations:,}" if simulations else "active run to convergence"
        if names and len(names) < count:
            settings = replace(settings, parameters=" ".join(names), nuisance=nuisance)
            label += f" for {' '.join(name.partition('--')[2] for name in names)} ({nuisance})"
        needed = len(study.probe.outcomes) + 2 * schedule.reserve + schedule.least
        require_budget(settings, count, needed + study.probe.manifest["other_evaluations"])
        home = study.home(f"active-{settings.method}", simulations, *_deciding(study, settings))
        super().__init__(study, label, settings, home)
        self.size = simulations or schedule.batch

    def costs(self) -> list[Cost]:
        if self.is_done:
            return [Cost(self.label)]
        left = max(self.size - len(self.study.store(self.home).outcomes), 0)
        return [Cost(self.label, left, learning_seconds(self.settings.method, self.size))]

    @functools.cached_property
    def rows(self) -> Rows:
        """Those of the rounds, in a random order."""
        _ = self.result
        store = self.study.store(self.home)
        rounds = (batch for batch in store.batches.values() if batch.purpose == DESIGN)
        rows = [row for batch in rounds for row in rows_of(store, batch)]
        return [rows[i] for i in generator(self.settings.seed, "shuffle").permutation(len(rows))]

    def _run(self) -> Posterior | None:
        log.info(self.label)
        study, settings = self.study, self.settings
        homes = study.folder.glob(f"active-{settings.method}-*")
        executor = Borrower(study, sorted(home for home in homes if home != self.home))
        with study.filling(self.home) as store:
            if settings.simulations and settings.simulations > study.schedule.cap:
                # A long run would start with a larger hypercube, and share nothing with the rest.
                opening = replace(settings, simulations=study.schedule.cap, stage="simulate")
                drive.run(study.problem, opening, store, executor)
            return drive.run(study.problem, settings, store, executor)


@dataclass(frozen=True)
class Scores:
    """Compression at the point of `slopes`, with the `covariance` that `name` stands for."""

    slopes: Linearisation
    name: str = "the true covariance"
    covariance: Callable[[], Array] | None = None

    @functools.cached_property
    def summary(self) -> LinearSummary:
        """The paper's equation 6."""
        noise, prior = self.slopes.study.problem.gaussian, self.slopes.study.problem.prior
        assert noise
        if self.covariance:
            noise = GaussianNoise(self.covariance(), name=self.name)
        return self.slopes.derivatives.compression(noise, prior).summary()


@dataclass(frozen=True)
class Mock:
    """Another observation."""

    name: str
    vector: Callable[[], Array]


class Reanalysis(Run):
    """A run whose simulations exist. They come in rounds that end at `totals`, or all at once.

    With `scores`, it is given only those, so that the noise that it sees is the simulated noise
    whatever covariance made them.
    """

    def __init__(
        self,
        label: str,
        settings: SamplerSettings,
        source: Design | ActiveRun,
        *,
        scores: Scores | None = None,
        mock: Mock | None = None,
        totals: Sequence[int] = (),
    ) -> None:
        study = source.study
        self.source, self._scores, self._mock, self._totals = source, scores, mock, totals
        self._slopes = scores.slopes if scores else None
        if settings.compression == "fixed" and not scores:
            self._slopes = Linearisation.at_fiducial(study)
        identity = (
            *_deciding(study, settings),
            *(source.home.name, source.size, list(totals)),
            scores and (scores.slopes.home.name, scores.name),
            mock and mock.name,
        )
        super().__init__(study, label, settings, study.home("reanalysis", *identity))

    def costs(self) -> list[Cost]:
        if self.is_done:
            return [Cost(self.label)]
        own = Cost(self.label, 0, learning_seconds(self.settings.method, self.source.size))
        return [*self.source.costs(), *(self._slopes.costs() if self._slopes else ()), own]

    def observed(self, vector: Array) -> Array:
        """What this run's model takes for the data `vector`."""
        return self._scores.summary(vector) if self._scores else vector

    def _run(self) -> Posterior | None:
        store, rows = Store.create(None, {}, {}), self.source.rows
        if self._slopes and self.settings.compression == "fixed":
            # Scores are only rotated again, which needs no second try at any step.
            for purpose, steps in self._slopes.batches()[: 1 if self._scores else None]:
                self._add(store, 0, purpose, steps)
        ends = [min(max(total - store.next_index, 1), len(rows)) for total in self._totals]
        if not ends:  # with no peak to find first, one trial fit is enough
            is_fixed = self.settings.compression == "fixed"
            ends = [round(_TRIAL_SHARE * len(rows))] * is_fixed + [len(rows)]
        for number, (start, end) in enumerate(pairwise(sorted({0, *ends}))):
            self._add(store, number, DESIGN, rows[start:end])
        log.info(self.label)
        settings = replace(self.settings, simulations=store.next_index)
        return drive.run(self._problem(), settings, store, None)

    def _add(self, store: Store, number: int, purpose: str, rows: Rows) -> None:
        theta, outcomes = zip(*rows, strict=True)
        store.add_finished(number, purpose, theta, list(map(self._as_seen, outcomes)))

    def _as_seen(self, outcome: Outcome) -> Outcome:
        if not self._scores or outcome.failure is not None:
            return outcome
        summary = self._scores.summary
        return replace(outcome, theory=summary(outcome.theory), draws=summary(outcome.draws))

    def _problem(self) -> Problem:
        problem = self.study.problem
        if self.settings.method != "paper" and not self.settings.noise_draws:
            problem = problem.without_declared_draws()
        if not (self._scores or self._mock):
            return problem
        vector = self._mock.vector() if self._mock else problem.observation
        weights = self._scores.summary.weights if self._scores else np.eye(len(vector))
        problem = problem.observing(self.observed(vector), lambda c: weights @ c @ weights.T)
        return replace(problem, chi2_columns={})
