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
_BIN_NUMBER = re.compile(r"\D*(\d+)\D*")


def read_redshift_distribution(paths: Sequence[Path]) -> RedshiftDistribution:
    """The bins of every file, in the order of the files."""
    bins = [samples for path in paths for samples in _read_bins(path)]
    return on_one_grid(bins, " ".join(map(str, paths)))


def _read_bins(path: Path) -> list[tuple[Array, Array]]:
    heading, table = read_table(path)
    width = table.shape[1]
    names = _header(heading, width, path)
    if not names and np.array_equal(table[0], np.arange(width)):
        table = table[1:]  # pandas numbers the columns that have no names
    if width > len(_REDSHIFTS) + MOST_BINS:
        raise SbiError(
            f"{path} has {width} columns, and the limit is {MOST_BINS} bins. It needs one row for "
            "each redshift."
        )
    roles = _roles(names) or {"middle": 0}
    columns = [column for column in range(width) if column not in roles.values()]
    if len(table) < 2 or not columns:
        raise SbiError(f"{path} needs a column of redshifts, and then one of n(z) for each bin.")
    redshifts = table[:, min(roles.values())]
    if names or (np.diff(redshifts) < 0).all():  # sorting would hide an unnamed column's mistake
        table = table[np.argsort(redshifts)]
    for column in columns:
        if (np.diff(table[:, column]) > 0).all():
            raise SbiError(
                f"Column {column + 1} of {path} only rises, so it is no n(z). Remove any column of "
                "row numbers. If it holds redshifts, name all the columns in a header, such as "
                "`# z_low z_high bin1 bin2`."
            )
    if names and all(_BIN_NUMBER.fullmatch(names[column]) for column in columns):
        columns.sort(key=lambda column: int(_BIN_NUMBER.findall(names[column])[0]))
    z = _midpoints({role: table[:, column] for role, column in roles.items()})
    return [(z, table[:, column]) for column in columns]


def _header(heading: list[str], width: int, path: Path) -> list[str]:
    """The last line that names every column, with a redshift among them."""
    lines = [(line, _splittings(line)) for line in reversed(heading)]
    for _, splittings in lines:
        for names in splittings:
            if len(names) == width and _names_columns(names):
                return names
    for line, (_, words) in lines:
        # A comment such as `# z n(z)` only describes what is assumed anyway.
        if set(_roles(words[:1])) - ({"middle"} if "#" in line else set()):
            raise SbiError(f"{path} has {width} columns, but its header is `{line.strip()}`.")
    return []


def _names_columns(names: list[str]) -> bool:
    """A title such as `source redshift distribution` does not."""
    columns = _roles(names).values()
    others = [name for column, name in enumerate(names) if column not in columns]
    return bool(columns) and (0 in columns or all(map(_BIN_NUMBER.fullmatch, others)))


def _splittings(line: str) -> tuple[list[str], list[str]]:
    """Names may hold spaces, if something else separates them."""
    line = line.strip("#,; \t")
    return re.split("[,;\t]", line), re.split(r"[,;\s]+", line)


def _roles(names: list[str]) -> dict[str, int]:
    """The column of each kind of redshift that is named."""
    return {
        role: column
        for role, pattern in _REDSHIFTS.items()
        for column, name in enumerate(names)
        if pattern.fullmatch(re.sub("[^a-z0-9]", "", name.lower()))
    }


def _midpoints(z: dict[str, Array]) -> Array:
    """With one edge only, the last or first bin is as wide as its neighbour."""
    if "middle" in z:
        return z["middle"]
    if len(z) == 2:
        return (z["lower"] + z["upper"]) / 2
    ((role, edge),) = z.items()
    half = np.diff(edge) / 2
    return edge + np.r_[half, half[-1]] if role == "lower" else edge - np.r_[half[0], half]
