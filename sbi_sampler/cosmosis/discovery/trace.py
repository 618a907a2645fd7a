"""One run of a pipeline, with a record of what each module read and wrote."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.gaussian_likelihood import GaussianLikelihood

from sbi_sampler.core.arrays import Array, same
from sbi_sampler.cosmosis.pipeline.shortcut import Accesses
from sbi_sampler.cosmosis.running import run_all, state_of
from sbi_sampler.runs.layout import Key


@dataclass(frozen=True)
class Step:
    """`block` is as the module left it. `effort` is its time if it had had one thread.

    `method_calls` holds the argument and the result of each call that a `GaussianLikelihood` made
    to its `simulate_data_vector`.
    """

    module: Any
    block: DataBlock
    accesses: Accesses
    seconds: float
    effort: float
    method_calls: list[tuple[Array, Array]]

    @property
    def reads(self) -> list[Key]:
        return self.accesses.reads

    @property
    def writes(self) -> list[Key]:
        return self.accesses.writes

    def has(self, *keys: Key) -> bool:
        return all(self.block.has_value(*key) for key in keys)

    def mean_of_draw(self, key: Key) -> Array | None:
        """What `simulate_data_vector` was given, if `key` holds what it returned."""
        calls = self.method_calls if self.has(key) else []
        return next((x for x, draw in calls if np.array_equal(draw, self.block[key])), None)


@dataclass(frozen=True)
class Trace:
    start: DataBlock
    steps: list[Step]

    @classmethod
    def record(cls, modules: Sequence[Any], block: DataBlock) -> Trace:
        return cls(block.clone(), [_record_step(module, block) for module in modules])

    @property
    def blocks(self) -> list[DataBlock]:
        """Before the first module, and after each."""
        return [self.start, *(step.block for step in self.steps)]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def has(self, *keys: Key) -> bool:
        return self.steps[-1].has(*keys)

    def written_keys(self) -> list[Key]:
        """In the order that they were first written."""
        written = dict.fromkeys(key for step in self.steps for key in step.writes)
        return [key for key in written if self.has(key)]

    def names_ending(self, section: str, suffix: str) -> list[str]:
        """The names written in `section` that end with `suffix`, without it."""
        names = [name for where, name in self.written_keys() if where == section]
        return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]

    def writers(self, key: Key) -> list[int]:
        return [index for index, step in enumerate(self.steps) if key in step.writes]

    def downstream(self, keys: Collection[Key]) -> set[int]:
        """The modules that read `keys`, or anything that another of them wrote."""
        reached, indices = set(keys), set()
        for index, step in enumerate(self.steps):
            if reached.intersection(step.reads):
                reached.update(step.writes)
                indices.add(index)
        return indices

    def differing_keys(self, other: Trace, index: int) -> list[Key]:
        """What module `index` wrote differently in another run."""
        ours, theirs = self.steps[index], other.steps[index]
        return [
            key
            for key in ours.writes
            if ours.has(key) and not (theirs.has(key) and same(ours.block[key], theirs.block[key]))
        ]


def _record_step(module: Any, block: DataBlock) -> Step:
    logged = block.get_log_count()
    with _method_calls(state_of(module)) as calls:
        started = np.array([time.perf_counter(), time.process_time()])
        run_all([module], block)
        seconds, cpu = np.array([time.perf_counter(), time.process_time()]) - started
    done = Accesses.since(block, logged)
    return Step(module, block.clone(), done, float(seconds), max(seconds, cpu), calls)


@contextmanager
def _method_calls(state: Any) -> Iterator[list[tuple[Array, Array]]]:
    calls: list[tuple[Array, Array]] = []
    if not isinstance(state, GaussianLikelihood):
        yield calls
        return
    method = state.simulate_data_vector

    def recorded(x: Array, *more: Any, **named: Any) -> Array:
        mean, draw = np.array(x), method(x, *more, **named)
        calls.append((mean, np.array(draw)))
        return draw

    with mock.patch.object(state, "simulate_data_vector", recorded):
        yield calls
