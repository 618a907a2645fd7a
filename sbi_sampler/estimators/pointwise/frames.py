"""Fixed changes of a vector, after which its points may be independent."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array


@dataclass(frozen=True)
class Frame:
    """Takes some `columns`, the logarithms of those with a `floor`, and then mixes them.

    The logarithm is an arcsinh of the value over its floor, so that it takes any number.
    """

    columns: Array
    floor: Array
    centre: Array
    scale: Array
    mixing: Array | None = None

    @classmethod
    def of(cls, rows: Array, *, keeps_counts: bool = False, takes_logs: bool = False) -> Frame:
        """Without the points that never change, or that repeat others."""
        varies = np.flatnonzero(np.ptp(rows, axis=0) > 1e-12 * np.abs(rows).max(axis=0))
        columns = varies[_independent(rows[:, varies])]
        values, ones = rows[:, columns], np.ones(len(columns))
        least = np.min(values, axis=0, where=values > 0, initial=np.inf)
        floor = np.where(takes_logs & (values >= 0).all(axis=0), least, 0.0)
        floor *= np.where((values > 0).all(axis=0), 0.1, 1.0)
        values = cls(columns, floor, 0 * ones, ones)(rows)
        centre = np.median(values, axis=0)
        scale, stays = np.abs(values - centre).mean(axis=0), keeps_counts & are_counts(values)
        return cls(columns, floor, centre * ~stays, np.where(stays, 1.0, scale))

    def __call__(self, vectors: Array) -> Array:
        values, logs = vectors[..., self.columns], self.floor > 0
        values[..., logs] = np.arcsinh(values[..., logs] / self.floor[logs])
        values = (values - self.centre) / self.scale
        return values if self.mixing is None else values @ self.mixing

    def log_jacobian(self, vector: Array) -> float:
        values, logs = vector[self.columns], self.floor > 0
        mixed = 0.0 if self.mixing is None else np.linalg.slogdet(self.mixing)[1]
        return float(
            mixed - np.log(self.scale).sum() - np.log(np.hypot(values, self.floor)[logs]).sum()
        )

    def patterns(self, changes: Array, middle: Array) -> Array:
        """What small `changes` of a vector near the `middle` become."""
        slopes = 1 / np.where(self.floor > 0, np.hypot(middle[self.columns], self.floor), 1.0)
        values = changes[:, self.columns] * slopes / self.scale
        return values if self.mixing is None else values @ self.mixing


def are_counts(rows: Array) -> Array:
    return ((rows % 1 == 0) & (rows >= 0)).all(axis=0)


def _independent(rows: Array) -> Array:
    """Columns that are no combination of others. With few rows, every one is kept."""
    if len(rows) < 1.2 * rows.shape[1] + 10:
        return np.arange(rows.shape[1])
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return np.flatnonzero(np.abs(np.diag(np.linalg.qr(standard, "r"))) > 1e-7 * np.sqrt(len(rows)))
