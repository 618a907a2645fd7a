"""Reading redshift distributions, shear statistics and their covariance from a 2pt FITS file."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution, from_zero
from sbi_sampler.theory.twopoint_layout import Layout, Measurement

_QUANTITIES = (("G+R", "G+R"), ("G-R", "G-R"))  # the format's codes for xi+ and xi-

type _ColumnReader = Callable[[fits.BinTableHDU, str, Path], Array]


def read_redshift_distribution(path: Path, sample: str = "source") -> RedshiftDistribution:
    """The histogram in extension NZ_<sample>, taken at its midpoints and zero at z = 0."""
    with _opened(path) as file:
        table = _extension(file, f"NZ_{sample.upper()}", path)
        z = _column(table, "Z_MID", path)
        n = [_column(table, "BIN1", path)]
        while (name := f"BIN{len(n) + 1}") in _column_names(table):
            n.append(_column(table, name, path))
    if not (np.isfinite(n).all() and (np.sum(n, axis=1) > 0).all()):
        raise SbiError(f"A redshift bin in {path} is empty or holds NaN.")
    if not (len(z) > 3 and z[0] >= 0 and (np.diff(z) > 0).all()):
        raise SbiError(f"Z_MID in {path} must be four or more increasing redshifts.")
    return from_zero(z, np.array(n))


def read_measurement(path: Path) -> Measurement:
    """The file's xi+ and then its xi-, each in the file's order. Other statistics are left out."""
    with _opened(path) as file:
        return _measurement(file, _shear_tables(file, path), path, _arcminutes)


def read_modes(path: Path, extension: str) -> Measurement:
    """A table whose ANG is a multipole or a mode's number. KiDS labels both as arcminutes."""
    with _opened(path) as file:
        return _measurement(file, {0: _extension(file, extension.upper(), path)}, path, _column)


def has_keyword(path: Path, keyword: str) -> bool:
    """Whether any header of a FITS file holds it."""
    with _opened(path) as file:
        return any(keyword in extension.header for extension in file)


def _measurement(
    file: fits.HDUList, tables: dict[int, fits.BinTableHDU], path: Path, scales: _ColumnReader
) -> Measurement:
    matrix = _extension(file, "COVMAT", path)
    rows = _covariance_rows(file, matrix, list(tables.values()), path)
    covariance = np.array(matrix.data, dtype=float)[np.ix_(rows, rows)]

    def joined(name: str, read: _ColumnReader = _column) -> Array:
        return np.concatenate([read(table, name, path) for table in tables.values()])

    statistic = np.repeat(list(tables), [len(table.data) for table in tables.values()])
    bin1, bin2 = (joined(name).astype(int) - 1 for name in ("BIN1", "BIN2"))
    edges = None
    if all({"ANGLEMIN", "ANGLEMAX"} <= _column_names(table) for table in tables.values()):
        edges = np.column_stack([joined("ANGLEMIN", scales), joined("ANGLEMAX", scales)])
    layout = Layout(statistic, bin1, bin2, joined("ANG", scales), edges)
    if min(bin1.min(), bin2.min()) < 0 or not (layout.angle > 0).all():
        raise SbiError(f"In {path}, BIN1 and BIN2 must count from 1 and ANG must be positive.")
    places = list(zip(statistic, bin1, bin2, layout.angle, strict=True))
    for before, place in pairwise(places):
        if not before < place:  # COVMAT has no labels, so only the usual order ties it to the rows
            raise SbiError(
                f"{tables[place[0]].name} in {path} has rows that repeat or are out of order, so "
                "they may not match COVMAT. Sort both by BIN1, BIN2 and then ANG."
            )
    return Measurement(layout, covariance, joined("VALUE"))


@contextmanager
def _opened(path: Path) -> Iterator[fits.HDUList]:
    if not path.is_file():
        raise SbiError(f"The 2pt FITS file {path} does not exist.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "File may have been truncated|Error validating header")
            with path.open("rb") as stream, fits.open(stream, memmap=False) as file:
                yield file
    except (OSError, AstropyWarning) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, cut short or another format"
        raise SbiError(f"Cannot read {path} as a FITS file: {reason}.") from None


def _extension(file: fits.HDUList, name: str, path: Path) -> fits.hdu.base.ExtensionHDU:
    names = [extension.name.upper() for extension in file[1:]]
    if name not in names:
        raise SbiError(f"{path} has no extension {name}. It has: {', '.join(names) or 'none'}.")
    return file[1 + names.index(name)]


def _shear_tables(file: fits.HDUList, path: Path) -> dict[int, fits.BinTableHDU]:
    tables = {}
    for statistic, quantities in enumerate(_QUANTITIES):
        found = [t for t in file if (t.header.get("QUANT1"), t.header.get("QUANT2")) == quantities]
        if len(found) > 1:
            raise SbiError(f"{path} holds {found[0].name} and {found[1].name}: keep one sample.")
        if found:
            tables[statistic] = found[0]
    if not tables:
        raise SbiError(f"{path} holds no xi+ or xi- (no table has QUANT1 = G+R or G-R).")
    return tables


def _covariance_rows(
    file: fits.HDUList, matrix: fits.ImageHDU, tables: list[fits.BinTableHDU], path: Path
) -> Array:
    """Every table must fill its block, since a change in one can shift all the others."""
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise SbiError(f"COVMAT in {path} is not a square matrix.")
    starts = {
        name.upper(): start
        for key, name in matrix.header["NAME_*"].items()
        if (start := matrix.header.get(key.replace("NAME", "STRT"))) is not None
    }
    blocks = {}
    for name, start in starts.items():
        later = [other for other in starts.values() if other > start]
        blocks[name] = np.arange(max(start, 0), min([*later, matrix.shape[0]]))
    for table in [*tables, *(other for other in file if other.name.upper() in blocks)]:
        if (covered := len(blocks.get(table.name.upper(), ()))) != len(table.data):
            raise SbiError(
                f"COVMAT in {path} does not cover the {len(table.data)} points of {table.name}: "
                f"it has {covered} rows for them. Restore the file, and use scale cuts."
            )
    return np.concatenate([blocks[table.name.upper()] for table in tables])


def _column_names(table: fits.BinTableHDU) -> set[str]:
    return {name.upper() for name in table.columns.names}


def _column(table: fits.BinTableHDU, name: str, path: Path) -> Array:
    """A column as native float64."""
    if name not in _column_names(table):
        raise SbiError(f"Extension {table.name} of {path} has no column {name}.")
    return np.array(table.data[name], dtype=float)


def _arcminutes(table: fits.BinTableHDU, name: str, path: Path) -> Array:
    values = _column(table, name, path)
    unit = table.columns[name].unit or table.columns["ANG"].unit
    try:
        return values * units.Unit(unit or "").to("arcmin")
    except ValueError:
        raise SbiError(
            f"Column {name} of {table.name} in {path} needs an angular unit (TUNIT), not {unit!r}."
        ) from None
