"""Find the parameters that never reach the slow modules."""

from collections.abc import Sequence

import numpy as np

from sbi_sampler.cosmosis.discovery.trace import Trace
from sbi_sampler.runs.layout import Key, Speeds
from sbi_sampler.simulation.problem import named_parameters

NO_FAST_PARAMETERS = "none"
_LEAST_SECONDS = 0.1  # with a quicker pipeline, further rows cost more to learn than they save
_MOST_FAST_SHARE = 0.35
_LEAST_SLOW_SHARE = 0.01


def find_speeds(traces: Sequence[Trace], parameters: Sequence[Key], named: str) -> Speeds | None:
    """None if there is nothing to gain. The fast parameters may be `named`."""
    seconds = np.min([[step.effort for step in trace.steps] for trace in traces], axis=0)
    shares = seconds / seconds.sum()
    reached = [set().union(*(trace.downstream([key]) for trace in traces)) for key in parameters]

    def rerun(fast: Sequence[int]) -> list[int]:
        return list(set().union(*(reached[column] for column in fast)))

    fast = named_fast(named, ["--".join(key) for key in parameters])
    if not named and seconds.sum() >= _LEAST_SECONDS:
        for column in sorted(range(len(parameters)), key=lambda c: shares[rerun([c])].sum()):
            fast += [column] * bool(shares[rerun([*fast, column])].sum() <= _MOST_FAST_SHARE)
    worth_skipping = np.flatnonzero(shares > _LEAST_SLOW_SHARE * (not named))
    slow = np.setdiff1d(worth_skipping, rerun(fast))
    # A parameter that no module reads is no reason for further rows.
    if not (len(slow) and rerun(fast)):
        return None
    return Speeds(tuple(sorted(fast)), tuple(slow.tolist()), float(1 - shares[slow].sum()))


def named_fast(text: str, names: Sequence[str]) -> list[int]:
    return [] if text == NO_FAST_PARAMETERS else named_parameters(text, names) or []
