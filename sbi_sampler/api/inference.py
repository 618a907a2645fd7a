"""Inference from Python, with no CosmoSIS pipeline."""

from collections.abc import Mapping
from contextlib import ExitStack, chdir, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.api.function import FunctionSimulator, SimulatorFunction, Vectors
from sbi_sampler.core.arrays import Array, unmasked
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import STORE
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator, global_state_kept
from sbi_sampler.core.settings import Settings
from sbi_sampler.execution import mpi
from sbi_sampler.execution.blinding import channels_closed
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.execution.processes import local_executor
from sbi_sampler.execution.threads import limit_threads, local_threads
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.methods.choose import require_method
from sbi_sampler.runs import drive
from sbi_sampler.runs.cheap_run import with_cheap_run
from sbi_sampler.runs.fingerprint import changes
from sbi_sampler.runs.folder import claim, matching_store
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.runs.recheck import changed_results
from sbi_sampler.runs.recorder import Recorder
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import CompressionChoices, Problem
from sbi_sampler.simulation.records import Executor, Outcome, Plan
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import PROBE

_MOST_WORKERS = 4096


def infer(
    prior: Prior | Mapping[str, Any],
    simulator: SimulatorFunction | tuple[Any, Any],
    observation: Any,
    *,
    covariance: Any = None,
    workers: int = 1,
    comm: Any = None,
    folder: str | PathLike[str] | None = None,
    **options: Any,
) -> Posterior:
    """Infer the posterior of d parameters from an observed vector of n points.

    Parameters
    ----------
    prior
        A name for each parameter, with ``(lower, upper)`` for a flat prior or a frozen continuous
        SciPy distribution. Its order is that of `theta` and of the result's columns.
    simulator
        A function ``(theta, rng) -> vector``, where `theta` has shape (d,) and the vector (n,).
        Draw any noise from `rng`, a `numpy.random.Generator`. Return NaN where the model cannot
        be computed: such points get no posterior weight. An exception ends the run.
        Or existing simulations, as arrays ``(theta, vectors)`` of shapes (m, d) and (m, n).
    observation
        The data, of shape (n,), in the simulator's units, with no NaN and no masked point.
        With None, the function returns only the log-likelihood, which needs more simulations.
    covariance
        Of shape (n, n), in those units squared. If it is given, the simulator's vectors are
        noise-free and the noise is this Gaussian, which needs far fewer simulations.
    workers
        How many processes simulate on this machine. The function may be a lambda or come from a
        notebook, and a script needs no main guard. They do not change a seed's result.
    comm
        An mpi4py communicator, whose ranks then simulate. Every rank must make the same call,
        and every rank gets the result.
    folder
        Where to keep each simulation as it finishes, and then the model and the report. After an
        exception or a kill, the same call resumes, unless the function now gives other vectors
        at three stored points. `load`, `compare`, `tension` and the ``cosmosis-sbi`` commands take
        this folder as a run.
    **options
        Those of the ``[sbi]`` section that need no pipeline. The usual ones are `seed` (0),
        `simulations` (by default the run stops by itself), `samples` (6000 rows), `method`
        ("nle"), `verify` (draws to reweight to the exact likelihood), `time_limit` (seconds for one
        simulation), `report` (True, with a `folder`) and `blind`, which hides all that is printed.

    Returns
    -------
    Posterior
        Its `samples` have shape (samples, d). Read `trusted` and `verdict` before using them.

    Raises
    ------
    SbiError
        For bad input, and for an exception in a worker or on another rank.

    Examples
    --------
    >>> x = np.linspace(0, 1, 20)
    >>> line = lambda theta, rng: theta[0] + theta[1] * x + 0.2 * rng.standard_normal(20)
    >>> posterior = infer({"a": (-5, 5), "b": (-5, 5)}, line, 1 + 2 * x, workers=4, folder="run")
    """
    prior = prior if isinstance(prior, Prior) else Prior(prior)
    settings = Settings.from_options(options)
    require_method(settings)
    if settings.stage != "all":
        raise SbiError("`stage` is an option of the CosmoSIS sampler only.")
    if workers not in range(1, _MOST_WORKERS + 1):
        raise SbiError(
            f"`workers` must be a whole number from 1 to {_MOST_WORKERS}, not {workers}. "
            "An MPI communicator goes in `comm`."
        )
    if observation is not None and not np.size(observation):
        raise SbiError("The observation is empty.")
    observation = np.empty(0) if observation is None else unmasked(observation).ravel()
    size, is_declared = len(observation), covariance is not None
    vectors = Vectors(
        size,
        GaussianNoise(unmasked(covariance), size) if is_declared else None,
        settings.draws_per_simulation(size, declared=is_declared, free=False),
    )
    store = vectors.empty_store(prior, observation, settings)
    median = prior.from_unit(np.full((1, len(prior)), 0.5))[0]
    problem = replace(stored_problem(store, CompressionChoices(median)), prior=prior)
    problem = with_cheap_run(problem, settings)
    home = None if folder is None else Path(folder).absolute()
    if not callable(simulator):
        existing = _existing(vectors, len(prior), *simulator, seed=settings.seed)
        return _run(problem, settings, store, existing, home)

    function = FunctionSimulator(vectors, simulator)
    with (
        global_state_kept(),
        chdir(Path.cwd()),  # the function may leave it
        channels_closed(settings.blind),
        closing(local_executor(lambda: function, int(workers), settings.time_limit)) as local,
    ):
        if comm is not None:
            return mpi.together(
                comm, local, lambda pool: _run(problem, settings, store, pool, home)
            )
        with limit_threads(local_threads(int(workers))):
            return _run(problem, settings, store, local, home)


def _run(
    problem: Problem,
    settings: Settings,
    store: Store,
    source: Executor | tuple[Array, list[Outcome]],
    folder: Path | None,
) -> Posterior:
    with ExitStack() as cleanup:
        if folder:
            cleanup.enter_context(claim(folder))
            current, stored = store.manifest["fingerprint"], None
            if not isinstance(source, tuple):
                stored = matching_store(
                    folder,
                    lambda earlier: changes(earlier, current),
                    lambda earlier: changed_results(earlier, source),
                )
            if not stored:
                store.save(folder / STORE)
            store = cleanup.enter_context(closing(stored or store))
            if stored and not isinstance(source, tuple):
                drive.retry_failures(stored, source)
        recorder = Recorder(folder, store, problem.prior, settings, {}, is_private=True, truth={})
        if isinstance(source, tuple):
            posterior = drive.analyse_existing(problem, settings, *source, store)
        else:
            recorder.start()
            if not problem.declared:
                drive.drive(_test_noise(problem, Campaign(store, settings.seed, 2)), store, source)
            finished = drive.run(problem, settings, store, source, recorder.watch)
            assert finished
            posterior = finished
        recorder.save_model(posterior)
        recorder.finish(posterior, ())
        return posterior


def _test_noise(problem: Problem, campaign: Campaign) -> Plan[None]:
    points = np.tile(problem.compression.fiducial, (2, 1))
    first, second = yield from campaign.simulate(0, PROBE, lambda: points)
    if first.draws is not None and np.array_equal(first.draws, second.draws):  # type: ignore[arg-type]
        raise SbiError(
            "The simulator gave the same noise twice. Draw it from the `rng` argument, or pass "
            "`covariance` if the vectors are noise-free."
        )


def _existing(
    kind: Vectors, parameters: int, theta: Any, vectors: Any, *, seed: int
) -> tuple[Array, list[Outcome]]:
    theta, vectors = unmasked(theta), unmasked(vectors)
    if len(theta) != len(vectors) or theta.size != len(theta) * parameters:
        raise SbiError(
            f"Existing simulations need one row each and {parameters} parameter columns, but the "
            f"arrays have shapes {theta.shape} and {vectors.shape}."
        )
    if not np.isfinite(theta).all():
        raise SbiError("The parameters of the existing simulations hold a NaN or an infinity.")
    rng = generator(seed, "declared noise")
    return theta.reshape(len(theta), -1), [kind.outcome(vector, rng) for vector in vectors]
