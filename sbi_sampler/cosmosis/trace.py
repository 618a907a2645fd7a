"""One run of a pipeline, with a record of what each module read and wrote."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.cosmosis.running import Key, run_modules


@dataclass(frozen=True)
class Step:
    module: Any
    block: DataBlock
    reads: list[Key]
    writes: list[Key]
    seconds: float


@dataclass(frozen=True)
class Trace:
    steps: list[Step]

    @classmethod
    def record(cls, modules: Sequence[Any], block: DataBlock) -> "Trace":
        steps, logged, started = [], block.get_log_count(), time.perf_counter()
        for module, _ in zip(modules, run_modules(modules, block), strict=True):
            seconds = time.perf_counter() - started
            entries = [block.get_log_entry(i) for i in range(logged, block.get_log_count())]
            reads, writes = (
                list(
                    dict.fromkeys(
                        (s.lower(), n.lower()) for kind, s, n, _ in entries if kind in kinds
                    )
                )
                for kinds in (("READ-OK",), ("WRITE-OK", "REPLACE-OK"))
            )
            steps.append(Step(module, block.clone(), reads, writes, seconds))
            logged, started = block.get_log_count(), time.perf_counter()
        return cls(steps)

    @property
    def block(self) -> DataBlock:
        return self.steps[-1].block

    def has(self, key: Key) -> bool:
        return bool(self.block.has_value(*key))

    def written_keys(self) -> list[Key]:
        """In the order that they were first written."""
        written = dict.fromkeys(key for step in self.steps for key in step.writes)
        return [key for key in written if self.has(key)]

    def writers(self, key: Key) -> list[int]:
        return [index for index, step in enumerate(self.steps) if key in step.writes]

    def differing_keys(self, other: "Trace", index: int) -> list[Key]:
        """What module `index` wrote differently in another run."""
        ours, theirs = self.steps[index].block, other.steps[index].block
        return [
            key
            for key in self.steps[index].writes
            if ours.has_value(*key)
            and not (theirs.has_value(*key) and _same(ours[key], theirs[key]))
        ]


def _same(a: Any, b: Any) -> bool:
    if np.asarray(a).dtype.kind != "f" or np.shape(a) != np.shape(b):
        return np.array_equal(a, b)
    # Threaded sums differ in their last bits from one run to the next.
    return np.allclose(
        a, b, rtol=1e-9, atol=1e-12 * np.max(np.abs(np.nan_to_num(a)), initial=0), equal_nan=True
    )
