"""A chain from CosmoSIS's emcee that is many autocorrelation times long."""

import fcntl
import hashlib
import logging
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import derive_seed
from sbi_sampler.core.storage.archive import Archive
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.cosmosis import sampler
from sbi_sampler.cosmosis.pipeline.home import home_of
from sbi_sampler.paper.columns import Table
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.study import Study
from sbi_sampler.report.chain_file import read_chain_file

log = logging.getLogger(__name__)

_FIRST_STEPS = 1000  # with 48 walkers, the paper's 48,000 evaluations
_STEPS_BETWEEN_WRITES = 50
_BURN_IN_TIMES = 5
_MOST_KEPT_ROWS = 20_000
_MOST_POSTERIOR_ERROR = 0.05
_USUAL_TIME_PER_PARAMETER = 25  # steps
# Walkers start from NumPy's global state, which CosmoSIS does not seed.
_SEEDED_COSMOSIS = (
    "import sys, numpy; from cosmosis.main import main; "
    "numpy.random.seed(int(sys.argv.pop(1))); sys.exit(main())"
)


@dataclass(frozen=True)
class Reference:
    """`table` holds rows from after the burn-in, in order. `time` is the longest, in steps."""

    table: Table
    walkers: int
    steps: int
    burn_in: int
    time: float

    @property
    def times(self) -> float:
        return (self.steps - self.burn_in) / self.time


_REFERENCE_FILE = Archive("cosmosis-sbi paper reference", 1, {"reference": Reference})


class EmceeChain:
    """The `given` chain, or one that is run until it holds `times` autocorrelation times.

    `command` is the ini file, with the arguments that `cosmosis` needs to set the pipeline up.
    """

    def __init__(
        self,
        study: Study,
        command: Sequence[str],
        given: Path | None,
        walkers: int | None,
        times: float,
        most_steps: int,
    ) -> None:
        self._study, self._command, self._is_given = study, command, given is not None
        self._times, self._most_steps, count = times, most_steps, len(study.problem.prior)
        self._walkers = walkers or max(4 * count, 16)
        if self._walkers < 2 * count:
            raise SbiError(f"emcee needs at least {2 * count} walkers for {count} parameters.")
        if given and not given.is_file():
            raise SbiError(f"{given} does not exist.")
        self._path = given or study.home("emcee", self._walkers) / "chain.txt"

    def costs(self) -> list[Cost]:
        found = self._measured() if self._is_given else self._stored()
        if found and self._is_given and found.times < self._times:
            raise SbiError(f"{self._shortfall(found)} Extend it with [runtime] resume = T.")
        if found and found.times >= self._times:
            return [Cost("emcee")]
        time = found.time if found else _USUAL_TIME_PER_PARAMETER * len(self._study.problem.prior)
        steps = self._steps_for(time) - (found.steps if found else 0)
        step = f"emcee, if its autocorrelation time is {time:.0f} steps"
        return [Cost(step, max(steps, 0) * self._walkers)]

    def converged(self) -> Reference:
        if not self._is_given and not self._stored():
            self._extend(min(_FIRST_STEPS, self._most_steps))
        while (found := self._measured()).times < self._times:
            if self._is_given or found.steps >= self._most_steps:
                raise SbiError(f"{self._shortfall(found)} Raise --most-steps to go on.")
            log.info(self._shortfall(found))
            self._extend(min(max(self._steps_for(found.time), found.steps + 1), self._most_steps))
        return found

    def _steps_for(self, time: float) -> int:
        return round(1.05 * (self._times + _BURN_IN_TIMES) * time)

    def _shortfall(self, found: Reference) -> str:
        return (
            f"emcee's {found.steps:,} steps hold {max(found.times, 0):.1f} autocorrelation times "
            f"after their burn-in, of the {self._times:g} that are wanted."
        )

    def _summary_path(self) -> Path:
        with self._path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return self._study.home("reference", content) / "reference.npz"

    def _stored(self) -> Reference | None:
        is_stored = self._path.exists() and (path := self._summary_path()).exists()
        return _REFERENCE_FILE.read(path) if is_stored else None

    def _measured(self) -> Reference:
        if found := self._stored():
            return found
        found = _read(self._path, self._study)
        _REFERENCE_FILE.write(self._summary_path(), found)
        return found

    def _extend(self, steps: int) -> None:
        study, record = self._study, self._path.with_name("log.txt")
        if _trim_to_whole_steps(self._path, self._walkers) >= steps:
            return
        log.info(f"running emcee to {steps:,} steps; its log is {record}")
        options = {
            "runtime.sampler": "emcee",
            "runtime.resume": "T",
            "runtime.verbosity": "standard",
            # The plug-in mends --smp, which otherwise crashes as a sampler ends.
            "runtime.import_samplers": Path(sampler.__file__).with_name("plugin.py"),
            "output.filename": self._path,
            "output.format": "text",
            "emcee.walkers": self._walkers,
            "emcee.samples": steps,
            "emcee.nsteps": min(_STEPS_BETWEEN_WRITES, steps),
        } | ({"output.blinding-header": "T"} if study.settings.blind else {})
        seed = derive_seed(study.settings.seed, "emcee", steps)
        command = [sys.executable, "-c", _SEEDED_COSMOSIS, str(seed), *self._command]
        command += [f"{name}={value}" for name, value in options.items()]
        command += ["--smp", str(study.processes)] * (study.processes > 1)
        record.parent.mkdir(parents=True, exist_ok=True)
        with record.open("a") as output:
            home = home_of(study.pipeline.options)
            status = subprocess.call(command, stdout=output, stderr=output, cwd=home)
        if status:
            raise SbiError(f"emcee ended with status {status}. See {record}.")


def _trim_to_whole_steps(path: Path, walkers: int) -> int:
    """Their number. CosmoSIS resumes after a part of a step, which would mix the walkers up."""
    if not path.exists():
        return 0
    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SbiError(f"An earlier emcee is still writing {path}.") from None
        lines = [line for line in file if line.endswith(b"\n")]
    rows = [number for number, line in enumerate(lines) if line.strip()[:1] not in b"#"]
    if not (steps := len(rows) // walkers):
        path.unlink()
        return 0
    with replacing(path) as file:
        file.writelines(lines[: rows[steps * walkers - 1] + 1])
    return steps


def _read(path: Path, study: Study) -> Reference:
    from emcee.autocorr import integrated_time

    file, names = read_chain_file(path), study.problem.prior.names
    walkers = file.metadata.get("walkers", "")
    if file.metadata.get("sampler") != "emcee" or not walkers.isdecimal() or not int(walkers):
        raise SbiError(f"{path} is not from CosmoSIS's emcee.")
    if missing := [name for name in [*names, "post"] if name not in file.columns]:
        raise SbiError(f"{path} is from another pipeline: it has no column {missing[0]}.")
    theta, walkers_count = np.column_stack([file.columns[name] for name in names]), int(walkers)
    steps = len(theta) // walkers_count
    if steps < 10:
        raise SbiError(f"{path} holds only {steps} steps.")
    theta = theta[: steps * walkers_count]
    _require_same_posterior(path, study, theta[-3:], file.columns["post"][: len(theta)][-3:])

    walks = theta.reshape(steps, walkers_count, -1)[steps // 10 :]
    with np.errstate(invalid="ignore"):  # a walker that never moved has no time
        time = float(np.nan_to_num(integrated_time(walks, tol=0), nan=steps).max().clip(1))
    burn_in = round(_BURN_IN_TIMES * time)
    kept = np.arange(min(burn_in, steps - 1), steps)
    kept = kept[:: -(-len(kept) * walkers_count // _MOST_KEPT_ROWS)]
    # Walker by walker, so that evenly spaced rows are as far apart as they can be.
    rows = (kept * walkers_count + np.arange(walkers_count)[:, None]).ravel()
    table = {name: values[rows] for name, values in file.columns.items() if "--" in name}
    return Reference(study.columns.completed(table), walkers_count, steps, burn_in, time)


def _require_same_posterior(path: Path, study: Study, theta: Array, post: Array) -> None:
    with study.redaction.of_prints():
        ours = np.array([study.pipeline.run_results(row).post for row in theta])
    if not (np.abs(ours - post) <= _MOST_POSTERIOR_ERROR).all():
        raise SbiError(
            f"{path} is from other data, priors or modules: this pipeline gives its last rows "
            f"a log-posterior that differs by {np.abs(ours - post).max():.3g}."
        )
