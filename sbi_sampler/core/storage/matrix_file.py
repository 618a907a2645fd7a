"""Vectors and matrices that users keep in text, .npy or .npz files."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

# A spreadsheet's error cells, such as #N/A, must be refused and not skipped.
COMMENT = re.compile(r"#(?!N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL)!).*")
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])[dD](?=[+-]?\d)")
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,]+([deDE][-+]?\d+)?")


def read_matrix(path: str | Path) -> Array:
    """Read finite numbers as float64. A text file with one row or one column gives a vector.

    Text is UTF-8, one row a line, separated by spaces, tabs, commas or semicolons; `#` starts a
    comment. Of a .npz, such as a mock observation, the array `data` is read.
    """
    path = Path(path)
    with _reading(path):
        if path.suffix.lower() in (".npy", ".npz"):
            return _checked(_load_array(path).astype(float, casting="same_kind"), path)
        table = _checked(_parse_table(_lines(path), path), path)
    return table.ravel() if 1 in table.shape else table


def read_table(path: Path) -> tuple[list[str], Array]:
    """The lines above a text matrix, such as titles and a header, and the matrix."""
    with _reading(path):
        lines = _lines(path)
    heading = list(takewhile(_is_heading, lines))
    return heading, _checked(_parse_table([""] * len(heading) + lines[len(heading) :], path), path)


def _is_heading(line: str) -> bool:
    """A row with a bad first cell is no heading, but a header such as `z 1 2 3` is."""
    first, *rest = [cell.strip(' \t"') for cell in _split_cells(line)] or [""]
    counts = [[str(start + i) for i in range(len(rest))] for start in (0, 1)]
    is_row = all(map(_NUMBER.fullmatch, rest)) and rest not in counts
    return not (is_row or _NUMBER.fullmatch(first))


def _lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8-sig").splitlines()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SbiError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeDecodeError:
        raise SbiError(f"{path} is not UTF-8 text. Save it as UTF-8, or as .npy.") from None
    except ValueError, TypeError, EOFError, zipfile.BadZipFile:
        raise SbiError(f"{path} is not a {path.suffix} array of real numbers.") from None


def _checked(values: Array, path: Path) -> Array:
    if values.size == 0:
        raise SbiError(f"{path} holds no numbers.")
    if not np.isfinite(values).all():
        raise SbiError(f"{path} holds NaN or infinite values.")
    return values


def read_vector(path: Path) -> Array:
    values = read_matrix(path)
    if values.squeeze().ndim > 1:
        raise SbiError(
            f"{path} holds a {' x '.join(map(str, values.shape))} table. Give one row or one "
            "column, with no index and with decimal points."
        )
    return values.ravel()


def _load_array(path: Path) -> Array:
    with path.open("rb") as file:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        if "data" not in loaded:
            raise SbiError(f"{path} has no array named data. It has: {', '.join(loaded)}.")
        return np.asarray(loaded["data"])


def _parse_table(lines: list[str], path: Path) -> Array:
    rows: list[list[float]] = []
    for number, line in enumerate(lines, start=1):
        where = f"{path}, line {number}"
        row = [_parse_number(cell, where) for cell in _split_cells(line)]
        if row and rows and len(row) != len(rows[0]):
            raise SbiError(f"{where}: {len(row)} values, but earlier rows have {len(rows[0])}.")
        if row:
            rows.append(row)
    return np.array(rows)


def _split_cells(line: str) -> list[str]:
    line = COMMENT.sub("", line).strip().rstrip(",; \t")
    if ";" in line:
        return line.split(";")
    # Commas separate only where blanks do not, so that "0,1 0,2" is refused and not misread.
    cells = line.split(",")
    return cells if line and all(len(cell.split()) <= 1 for cell in cells) else line.split()


def _parse_number(cell: str, where: str) -> float:
    cell = cell.strip().strip('"')
    try:
        return float(_FORTRAN_EXPONENT.sub("e", cell).replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise SbiError(
            f"{where}: {cell!r} is not a number. Use a decimal point, leave no cell empty, "
            "and start titles and headers with #."
        ) from None
