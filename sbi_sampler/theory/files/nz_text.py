"""Reading redshift distributions from text: a column of redshifts, and one for each bin."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.matrix_file import read_table
from sbi_sampler.theory.redshift_distribution import MOST_BINS, RedshiftDistribution, on_one_grid

# What a header may call the redshift columns, in lower case and without punctuation.
_REDSHIFTS = {
    "middle": re.compile(r"z|redshift|(z|redshift|bin|zbin)(mid|middle|cent(er|re))"),
    "lower": re.compile(r"(z|redshift|bin|zbin)(lo|low|lower|min|start|left)"),
    "upper": re.compile(r"(z|redshift|bin|zbin)(hi|high|upper|max|end|right)"),
}
_BIN_NUMBER = re.compile(r"[a-z]*(\d+)")


def read_redshift_distribution(paths: Sequence[Path]) -> RedshiftDistribution:
    """The bins of every file, in the order of the files."""
    bins = [samples for path in paths for samples in _read_bins(path)]
    return on_one_grid(bins, " ".join(map(str, paths)))


def _read_bins(path: Path) -> list[tuple[Array, Array]]:
    header, table = read_table(path)
    if not header and np.array_equal(table[0], np.arange(table.shape[1])):
        table = table[1:]  # pandas numbers the columns that have no names
    if min(table.shape) < 2:
        raise SbiError(f"{path} needs a column of redshifts, and then one of n(z) for each bin.")
    if table.shape[1] > len(_REDSHIFTS) + MOST_BINS:
        raise SbiError(
            f"{path} has {table.shape[1]} columns, and the limit is {MOST_BINS} bins. It needs one "
            "row for each redshift."
        )
    names = [re.sub(r"[^a-z0-9]", "", name.lower()) for name in header]
    roles = {
        role: column
        for role, pattern in _REDSHIFTS.items()
        for column, name in enumerate(names)
        if pattern.fullmatch(name)
    } or {"middle": 0}
    table = table[np.argsort(table[:, min(roles.values())])]
    z = _midpoints({role: table[:, column] for role, column in roles.items()})
    columns = [column for column in range(table.shape[1]) if column not in roles.values()]
    for column in columns:
        if (np.diff(table[:, column]) > 0).all():
            raise SbiError(
                f"Column {column + 1} of {path} only rises, so it is no n(z). Remove any column of "
                "row numbers. If it holds redshifts, name all the columns in a header, such as "
                "`# z_low z_high bin1 bin2`."
            )
    if not columns:
        raise SbiError(f"{path} has redshifts, but no column of n(z).")
    if names and all(_BIN_NUMBER.fullmatch(names[column]) for column in columns):
        columns.sort(key=lambda column: int(_BIN_NUMBER.findall(names[column])[0]))
    return [(z, table[:, column]) for column in columns]


def _midpoints(z: dict[str, Array]) -> Array:
    """With one edge only, the last or first bin is as wide as its neighbour."""
    if "middle" in z:
        return z["middle"]
    if len(z) == 2:
        return (z["lower"] + z["upper"]) / 2
    ((role, edge),) = z.items()
    half = np.diff(edge) / 2
    return edge + np.r_[half, half[-1]] if role == "lower" else edge - np.r_[half[0], half]
