"""Rows to train a conditional density on."""

from dataclasses import dataclass

from sbi_sampler.core.arrays import Array

FOLDS = 10


@dataclass(frozen=True)
class Examples:
    """`groups` numbers the simulation behind each row. It fixes the row's fold for good."""

    x: Array
    conditions: Array
    groups: Array

    def latest(self, count: int) -> Examples:
        return Examples(self.x[-count:], self.conditions[-count:], self.groups[-count:])
