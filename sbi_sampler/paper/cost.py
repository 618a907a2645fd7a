"""What a figure will cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from sbi_sampler.core.progress import duration
from sbi_sampler.paper.study import Study


@dataclass(frozen=True)
class Cost:
    """What is left of one step: pipeline `evaluations`, and `seconds` of other work on one core."""

    step: str
    evaluations: int = 0
    seconds: float = 0.0


def learning_seconds(method: str, simulations: int) -> float:
    """Roughly, as measured with 12 parameters and 270 data points."""
    return 30 + simulations / 80 if method == "paper" else 5 + simulations / 200


def describe(study: Study, costs: Iterable[Cost]) -> Iterator[str]:
    steps = {cost.step: cost for cost in costs}.values()
    for cost in steps:
        work = [f"{cost.evaluations:,} evaluations"] * bool(cost.evaluations)
        work += [f"{duration(cost.seconds)} of learning and sampling"] * bool(cost.seconds)
        yield f"  {cost.step}: {', '.join(work) or 'done'}"
    times = [outcome.seconds for outcome in study.probe.outcomes.values() if not outcome.failure]
    each, evaluations = median(times[1:] or times), sum(cost.evaluations for cost in steps)
    seconds = evaluations * each / study.processes + sum(cost.seconds for cost in steps)
    processes = f"{study.processes} process{'es' * (study.processes > 1)}"
    yield (
        f"in all: about {evaluations:,} evaluations of {each:.2g} s each, "
        f"and roughly {duration(seconds)} on {processes}"
    )
