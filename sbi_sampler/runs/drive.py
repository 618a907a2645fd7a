"""The one loop under every run: run each batch that is planned, and journal its outcomes."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.progress import progress
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.inference.rounds import Watcher, rounds
from sbi_sampler.methods.schedule import fewest_simulations
from sbi_sampler.report.record import NUMBER
from sbi_sampler.runs.cheap_run import with_cheap_run
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.records import Executor, Outcome, Plan, Request, outcomes_of
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import AHEAD, DESIGN, VERIFY

log = logging.getLogger(__name__)

_FAILURES_BEFORE_GIVING_UP = 50
_LOSSES_BEFORE_GIVING_UP = 10
_MOST_RETRIED_AT_FIRST = 100


def run(
    problem: Problem,
    settings: Settings,
    store: Store,
    executor: Executor | None,
    watch: Watcher = lambda rounds: None,
) -> Posterior | None:
    """None if another stage must run next. With no `executor`, the next batch is only planned."""
    problem = with_cheap_run(problem, settings)
    if executor and (unfinished := store.unfinished()):
        run_and_store(store, executor, unfinished, "planned simulations")
    is_simulating = settings.stage == "simulate"
    if waiting_simulations(store) or (is_simulating and (0, DESIGN) in store.batches):
        return None
    # The first round is planned without training, so the simulating stage plans it.
    last = DESIGN if is_simulating else None
    return drive(rounds(problem, settings, store, watch), store, executor, last)


def drive[T](
    plan: Plan[T], store: Store, executor: Executor | None, last: str | None = None
) -> T | None:
    """The result of `plan`, unless it lacks an `executor` or has come to the purpose `last`."""
    sent: set[int] = set()
    while True:
        try:
            batch = next(plan)
        except StopIteration as end:
            return end.value
        if missing := [r for r in store.unfinished() if r.index not in store.outcomes]:
            if executor is None:
                return None
            label = VERIFY if batch.purpose.startswith(VERIFY) else f"round {batch.round + 1}"
            ahead = [b for b in store.batches.values() if b.purpose == AHEAD and b is not batch]
            later = {request.index for request in store.unfinished(ahead)}
            needed = [request.index for request in missing if request.index not in later]
            run_and_store(
                store, executor, [r for r in missing if r.index not in sent], label, needed
            )
            sent.update(request.index for request in missing)
        if batch.purpose == last:
            return None


def run_and_store(
    store: Store,
    executor: Executor,
    requests: Sequence[Request],
    label: str,
    needed: list[int] | None = None,
) -> None:
    """Store each outcome as it comes, and give up if the model or the machine never works.

    It returns once the `needed` ones are in, if they are listed. The others go on running.
    """

    def has_enough() -> bool:
        while needed and needed[-1] in store.outcomes:
            needed.pop()
        return needed == []

    worked = any(outcome.failure is None for outcome in store.outcomes.values())
    first_tries = Counter[bool]()  # by whether they were lost; a retry may well be lost again
    with progress(label, len(requests)) as advance:

        def receive(request: Request, outcome: Outcome) -> None:
            nonlocal worked
            first_tries[outcome.lost] += request.index not in store.outcomes
            store.add_outcome(request.index, outcome)
            advance()
            worked = worked or outcome.failure is None
            if not worked and len(store.outcomes) >= _FAILURES_BEFORE_GIVING_UP:
                raise store.nothing_works()
            if first_tries[True] >= max(_LOSSES_BEFORE_GIVING_UP, first_tries[False] + 1):
                raise SbiError(
                    f"{first_tries[True]} of {first_tries.total()} simulations were lost: "
                    f"{outcome.failure}."
                )

        executor.submit(requests, receive)
        executor.wait(has_enough)


def retry_failures(store: Store, executor: Executor) -> None:
    """On resuming. A module may only return a status, so a passing fault can look like an edge.

    Of many failures a spread of each kind is tried, and the rest only if one of those has changed.
    """
    kinds: dict[str, list[Request]] = defaultdict(list)
    steps: list[Request] = []
    for batch, request, outcome in store.finished():
        if outcome.failure is not None:
            is_step = "derivatives" in batch.purpose
            (steps if is_step else kinds[NUMBER.sub("", outcome.failure)]).append(request)
    # Further steps were planned for just those that failed, so all are mended or none.
    again = outcomes_of(executor, steps)
    if all(outcome.failure is None for outcome in again):
        for request, outcome in zip(steps, again, strict=True):
            store.add_outcome(request.index, outcome)
    is_few = sum(map(len, kinds.values())) <= _MOST_RETRIED_AT_FIRST

    def retry(requests: Sequence[Request]) -> set[int]:
        changed = set()
        with progress("earlier failures", len(requests)) as advance:

            def receive(request: Request, outcome: Outcome) -> None:
                if outcome.failure is None or outcome.lost:
                    store.add_outcome(request.index, outcome)
                    changed.add(request.index)
                advance()

            executor.submit(requests, receive)
            executor.wait()
        return changed

    def spread(kind: list[Request]) -> list[Request]:
        share = max(3, _MOST_RETRIED_AT_FIRST // len(kinds))
        return kind if is_few else kind[:: -math.ceil(len(kind) / share)]

    first = {request.index: request for kind in kinds.values() for request in spread(kind)}
    changed = retry(list(first.values()))
    suspect = [kind for kind in kinds.values() if changed & {request.index for request in kind}]
    changed |= retry(
        [request for kind in suspect for request in kind if request.index not in first]
    )
    if mended := sum(store.outcomes[index].failure is None for index in changed):
        log.info(f"{mended} simulations that had failed now work")


def analyse_existing(
    problem: Problem,
    settings: Settings,
    theta: Array,
    outcomes: Sequence[Outcome],
    store: Store | None = None,
) -> Posterior:
    """A batch run whose batch is given. It is shuffled, because its last rows test the others."""
    if sum(1 + len(outcome.fast) for outcome in outcomes) < fewest_simulations(len(problem.prior)):
        raise SbiError(f"{len(theta)} simulations are too few for {len(problem.prior)} parameters.")
    if settings.compression == "fixed":
        raise SbiError("compression = fixed needs new simulations, for its derivatives.")
    order = generator(settings.seed, "shuffle").permutation(len(theta))
    store = store or Store.create(None, {}, {})
    store.add_finished(0, DESIGN, theta[order], [outcomes[row] for row in order])
    mode = "batch" if settings.mode == "active" else settings.mode
    settings = replace(settings, mode=mode, simulations=len(theta))
    posterior = run(replace(problem, can_simulate=False), settings, store, None)
    assert posterior
    return posterior


def waiting_simulations(store: Store) -> int:
    """Lost ones are not counted, or a point that always times out would block training for ever."""
    return sum(request.index not in store.outcomes for request in store.unfinished())


def next_step(store: Store) -> str:
    if waiting := waiting_simulations(store):
        return f"{waiting} more simulations are planned. Next, run with stage = simulate."
    return (
        f"All {len(store.outcomes)} planned simulations are stored. Next, run with stage = train."
    )
