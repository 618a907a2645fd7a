"""Mock observations across the prior, and their posteriors from one batch of simulations."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import digest
from sbi_sampler.core.settings import Settings
from sbi_sampler.core.storage.archive import Archive
from sbi_sampler.methods.schedule import usual_schedule
from sbi_sampler.paper.columns import OMEGA_M, SIGMA_8, Table
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.runs import Reanalysis, Scores
from sbi_sampler.paper.simulations import Design, Linearisation, batch_size, hypercube
from sbi_sampler.paper.study import Study
from sbi_sampler.simulation.problem import SimulatedNoise

log = logging.getLogger(__name__)

_ROWS_FILE = Archive("cosmosis-sbi paper mock", 1, {})
_SECONDS_FOR_A_MOCK = 1.0


@dataclass(frozen=True)
class Widths:
    """The quantity for each mock that the pipeline could make, whose numbers are `mocks`."""

    mocks: Array
    truth: Table
    mean: Array
    compressed: Array
    whole: Array

    @property
    def widening(self) -> Array:
        return self.compressed / self.whole - 1

    @property
    def worst(self) -> int:
        """A position in these arrays. The fiducial mock, which is the first, is left out."""
        return 1 + int(np.argmax(np.abs(self.widening[1:])))


class MockSurvey:
    """Mock 0 is at the fiducial point, and the others on a grid in the parameters `across`.

    Each is analysed with the scores at the fiducial point, and as a whole vector. The second stands
    for compression at the mock's own parameters, which would need a model for each.
    """

    def __init__(
        self,
        study: Study,
        *,
        quantity: str | None,
        batch: int | None,
        grid: int,
        across: Sequence[str] | None,
        noisy: bool,
        rows: int,
    ) -> None:
        study.require_fixed_covariance()
        columns, self._rows, self._noisy = study.columns, Settings(samples=rows).samples, noisy
        self.study, self.quantity = study, columns.quantity(quantity)
        varied = columns.named(across, varied=True) if across else columns.ranked[:2]
        if len(varied) > 2:
            raise SbiError("--across takes one or two parameters.")
        is_lensing = not across and columns.headline[:2] == [SIGMA_8, OMEGA_M]
        self.plane = [OMEGA_M, SIGMA_8] if is_lensing else varied
        self.names = list(dict.fromkeys([*self.plane, self.quantity]))
        theta = _grid(study, varied, grid)
        home = study.home("mocks", theta)
        self.mocks = Design(study, f"{len(theta) - 1} mocks", home, len(theta), lambda: theta)

        size = batch_size(study, batch)
        # A mean model of noise-free vectors gains nothing from more.
        plain = replace(study.settings, method="nle", compression="adaptive", noise_draws=None)
        enough = usual_schedule(study.problem.without_declared_draws(), 0).cap
        few = hypercube(study, size, enough)
        is_simulated = isinstance(study.problem.noise, SimulatedNoise)
        self.batch = hypercube(study, size, size) if is_simulated else few
        self.compressed = Reanalysis(
            "model of the scores at the fiducial point",
            replace(study.settings, mode="amortised"),
            self.batch,
            scores=Scores(Linearisation.at_fiducial(study)),
        )
        self.whole = Reanalysis("model of the whole vector", replace(plain, mode="amortised"), few)
        self.name = f"{home.name} {'noisy' if noisy else 'noise-free'}"
        learned = self.compressed.learned.relative_to(study.folder)
        self.identity = [self.name, self.quantity, rows, str(learned)]  # all that decides `widths`

    def costs(self) -> list[Cost]:
        runs, numbers = (self.compressed, self.whole), range(self.mocks.size)
        left = sum(not self._path(run, number).exists() for run in runs for number in numbers)
        costs = [*self.mocks.costs(), *self.compressed.costs(), *self.whole.costs()]
        if self.batch.size > self.whole.source.size:  # the larger part of the hypercube holds both
            costs = [cost for cost in costs if cost.step != self.whole.source.label]
        return [*costs, Cost("posteriors of the mocks", 0, _SECONDS_FOR_A_MOCK * left)]

    def vector(self, number: int) -> Array:
        _, outcome = self.mocks.rows[number]
        assert outcome.draws is not None and outcome.theory is not None
        return outcome.draws[0] if self._noisy else outcome.theory

    def posterior(self, run: Reanalysis, number: int) -> Array:
        if not (path := self._path(run, number)).exists():
            rows = run.model.sample(run.observed(self.vector(number)), self._rows, seed=number)
            _ROWS_FILE.write(path, rows)
        return _ROWS_FILE.read(path)

    def columns_at(self, tables: Sequence[Array]) -> list[Table]:
        return self.study.columns.predicted(tables, self.whole.source.rows, self.names)

    @functools.cached_property
    def widths(self) -> Widths:
        theta, outcomes = zip(*self.mocks.rows, strict=True)
        mocks = [number for number, outcome in enumerate(outcomes) if outcome.failure is None]
        if len(mocks) < len(outcomes):
            cause = next(outcome.failure for outcome in outcomes if outcome.failure)
            if len(mocks) < 2 or mocks[0]:
                raise SbiError(f"Cannot make the mocks: {cause}")
            log.warning(f"{len(outcomes) - len(mocks)} mocks failed, and are left out: {cause}")
        posteriors = []
        for done, number in enumerate(mocks, 1):
            is_new = not self._path(self.compressed, number).exists()
            posteriors += [self.posterior(run, number) for run in (self.compressed, self.whole)]
            if is_new and done % 10 == 0:
                log.info(f"posteriors of {done} of {len(mocks)} mocks")
        *tables, truth = self.columns_at([*posteriors, np.array(theta)[mocks]])
        values = np.array([table[self.quantity] for table in tables])
        widths = values.std(axis=1)
        return Widths(np.array(mocks), truth, values[::2].mean(axis=1), widths[::2], widths[1::2])

    @property
    def worst(self) -> int:
        """The number of the mock that compression changes most."""
        return int(self.widths.mocks[self.widths.worst])

    def _path(self, run: Reanalysis, number: int) -> Path:
        return run.learned / digest([self.name, self._rows]) / f"{number}.npz"


def _grid(study: Study, across: Sequence[str], side: int) -> Array:
    """The centres of cells of equal prior mass. The other parameters are at any mock's truth."""
    prior, fiducial = study.problem.prior, study.problem.compression.fiducial
    values = prior.from_unit(np.outer((np.arange(side) + 0.5) / side, np.ones(len(prior))))
    positions = [prior.names.index(name) for name in across]
    centre = [
        study.truth.get(name, start) for name, start in zip(prior.names, fiducial, strict=True)
    ]
    theta = np.tile(centre, (side ** len(across), 1))
    theta[:, positions] = np.reshape(np.meshgrid(*values.T[positions]), (len(across), -1)).T
    return np.vstack([fiducial, theta])
