"""Skip a slow module, when all that it reads is as it was in its last run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.runs.layout import Key


@dataclass(frozen=True)
class Accesses:
    """What a block's log says was done to it."""

    reads: list[Key]
    writes: list[Key]
    deleted_sections: list[str]

    @classmethod
    def since(cls, block: DataBlock, entry: int) -> Accesses:
        log = [block.get_log_entry(i) for i in range(entry, block.get_log_count())]
        log = [(kind, section.lower(), name.lower()) for kind, section, name, _ in log]
        copies = [
            (source, target, name)
            for kind, source, target in log
            if kind == "COPY" and block.has_section(target)
            for _, name in block.keys(target)
        ]

        def keys(*kinds: str) -> list[Key]:
            return [(section, name) for kind, section, name in log if kind in kinds]

        reads = keys("READ-OK") + [(source, name) for source, _, name in copies]
        writes = keys("WRITE-OK", "REPLACE-OK") + [(target, name) for _, target, name in copies]
        deleted = [section for section, _ in keys("DELETE")]
        return cls(list(dict.fromkeys(reads)), list(dict.fromkeys(writes)), deleted)


class Remembered:
    """Stands in for a `module`. `runs` counts the times that it had to be run."""

    def __init__(self, module: Any) -> None:
        self.name, self.runs, self._module = module.name, 0, module
        self._inputs: dict[Key, Any] | None = None

    def execute(self, block: DataBlock) -> int | None:
        if self._inputs is not None and _holds(block, self._inputs):
            for section in filter(block.has_section, self._deleted):
                block._delete_section(section)
            for key, value in self._outputs.items():
                block[key] = value
            return 0
        before, entry, self._inputs = block.clone(), block.get_log_count(), None
        self.runs += 1
        if (status := self._module.execute(block)) == 0:
            self.remember(before, block, Accesses.since(block, entry))
        return status

    def remember(self, before: DataBlock, after: DataBlock, done: Accesses) -> None:
        self._inputs, self._outputs = _values(before, done.reads), _values(after, done.writes)
        self._deleted = done.deleted_sections

    @property
    def is_ready(self) -> bool:
        return self._inputs is not None


class Shortcut:
    """The `modules` of a pipeline, with stand-ins at the `slow` positions."""

    def __init__(self, modules: Sequence[Any], slow: Collection[int]) -> None:
        self.stand_ins = {place: Remembered(modules[place]) for place in slow}
        self.modules = [self.stand_ins.get(place, module) for place, module in enumerate(modules)]

    @property
    def is_open(self) -> bool:
        """Whether every slow module has worked, and none has had to run again."""
        return all(each.is_ready and each.runs <= 1 for each in self.stand_ins.values())


def _values(block: DataBlock, keys: Sequence[Key]) -> dict[Key, Any]:
    return {key: block[key] for key in keys if block.has_value(*key)}


def _holds(block: DataBlock, values: dict[Key, Any]) -> bool:
    return all(
        block.has_value(*key)
        and np.array_equal(block[key], value, equal_nan=np.asarray(value).dtype.kind in "fc")
        for key, value in values.items()
    )
