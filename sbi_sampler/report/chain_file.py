"""The table in a CosmoSIS chain, and what its comments say."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.matrix_file import COMMENT

_PARAMETER = re.compile(r'[#"\s]*\w[^\s=#]*--\w')
_METADATA = re.compile(r"#\s*([^\s=#]+)\s*=([^#]*)")


@dataclass(frozen=True)
class ChainFile:
    """Column names and metadata keys are in lower case. `comments` are the `##` lines."""

    columns: dict[str, Array]
    metadata: dict[str, str]
    comments: list[str]


def read_chain_file(path: Path) -> ChainFile:
    text = _read_text(path)
    headers, rows, metadata, comments = [], {}, {}, []
    lines = text.split("\n")
    for number, line in enumerate(lines, start=1):
        line = line.strip().rstrip(",;")  # spreadsheets pad short lines
        if line.startswith("##"):
            comments.append(line[2:].strip())
        elif entry := _METADATA.match(line):
            metadata[entry[1].lower()] = entry[2].strip()
        elif "--" in line and _PARAMETER.match(line):
            headers.append(line)
        elif line and not COMMENT.match(line):
            rows[number] = line
    if not headers and _PARAMETER.search(lines[0]):  # the columns were reordered
        headers.append(rows.pop(1, lines[0].strip()))
    if not headers:
        raise SbiError(
            f"{path} is not a CosmoSIS text chain: no line names its section--parameter columns."
        )
    if len(set(headers)) > 1:
        raise SbiError(f"{path} joins chains with different columns. Give them separately.")
    if "sampler" in metadata:
        rows.pop(len(lines), None)  # CosmoSIS ends every line, so it was stopped in this one
    if not rows:
        raise SbiError(f"{path} holds no samples.")

    header = headers[0].lower().replace('"', "").lstrip("# ")
    delimiter = next((mark for mark in "\t,;" if mark in header), None)
    names = [name.strip("# ") for name in header.split(delimiter)]
    table = _parse_rows(rows, None if delimiter == "\t" else delimiter, len(names), path)
    return ChainFile(_by_name(names, list(table.T), path), metadata, comments)


def _by_name(names: list[str], values: list[Array], path: Path) -> dict[str, Array]:
    """Only the importance sampler may give one name to columns that differ.

    It writes its own parameters and extra outputs, then the first chain's other columns, and then
    its own `old_post`, `log_weight`, `prior` and `post`. Every weight is a factor.
    """
    is_resampled = "old_post" in names
    columns: dict[str, Array] = {}
    for index, (name, column) in enumerate(zip(names, values, strict=True)):
        later = names[index + 1 :]
        if is_resampled and (name == "weight" or (name == "log_weight" and name in later)):
            name = f"old_{name}"
        if name not in columns:
            columns[name] = column
        elif not is_resampled:
            if not np.array_equal(columns[name], column, equal_nan=True):
                raise SbiError(f"{path} has columns called {name} that differ. Rename all but one.")
        elif name == "old_log_weight":
            columns[name] = columns[name] + column
        elif name == "old_weight":
            columns[name] = columns[name] * column
        elif "--" not in name:
            columns[name] = column
    return columns


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SbiError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SbiError(f"{path} is not UTF-8 text. Give a chain with format = text.") from None


def _parse_rows(rows: dict[int, str], delimiter: str | None, width: int, path: Path) -> Array:
    def parse(lines: list[str]) -> Array:
        table = np.loadtxt(lines, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
        if table.shape[1] != width:
            raise ValueError(f"it has {table.shape[1]} values, and the header names {width}")
        return table

    try:
        return parse(list(rows.values()))
    except ValueError:
        for number, line in rows.items():
            try:
                parse([line])
            except ValueError as error:
                cell = re.search(r"string (.*) to float", str(error))
                reason = f"{cell[1]} is not a number" if cell else error
                raise SbiError(
                    f"{path}, line {number}: {reason}. Rows need a number with a decimal point "
                    "in every column; other lines start with #."
                ) from None
        raise
