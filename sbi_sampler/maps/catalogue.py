"""Bin a shear catalogue into the maps that the simulator makes."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.utils.exceptions import AstropyWarning

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known, suggestion
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.sky.footprints import Footprint
from sbi_sampler.maps.survey import Survey

# The second component's sign against that of the maps, by the diagonal along which it is positive.
E2_SIGNS = {"north-west": -1.0, "north-east": 1.0}

_BYTES_AT_ONCE, _MOST_ROWS_AT_ONCE = 2**27, 500_000


@dataclass(frozen=True)
class Columns:
    """The names of a catalogue's columns, in any case. Angles are in degrees."""

    ra: str = "ra"
    dec: str = "dec"
    e1: str = "e1"
    e2: str = "e2"
    weight: str = "weight"
    bin: str = "bin"


@dataclass(frozen=True)
class BinnedCatalogue:
    """`density` and `dispersion` are each bin's effective ones, as a `Survey` takes them.

    `outside` counts the galaxies left out, whether off the footprint or in a sliver of it that
    is too thin to have a pixel.
    """

    maps: ShearMaps
    galaxies: int
    outside: int
    density: Array
    dispersion: Array


def bin_catalogue(
    chunks: Iterable[Array],
    survey: Survey,
    footprint: Footprint,
    *,
    e2_along: str = "north-west",
    drop_outside: bool = False,
) -> BinnedCatalogue:
    """Make shear maps from galaxies.

    Parameters
    ----------
    chunks
        Arrays of shape (6, n_rows), with the fields of `Columns` in order. Bins count from 1.
        `read_catalogue` gives them. The first component is positive along east-west.
    survey, footprint
        Those of the simulations.
    e2_along
        The direction of a galaxy with a positive second component: "north-west", as in TreeCorr,
        or "north-east".
    drop_outside
        Whether to leave out galaxies that are off the footprint, and not refuse them.
    """
    require_known(e2_along, E2_SIGNS, "a direction for e2")
    if not survey.has_pixel_window:
        raise SbiError("A binned catalogue has a pixel window, so set pixel_window = T.")
    geometry, bins, pixels = survey.geometry, survey.bins, len(survey.geometry.coverage)
    sums, totals = np.zeros((2, bins * pixels)), np.zeros((3, bins))
    rows = galaxies = outside = 0
    for chunk in chunks:
        ra, dec, e1, e2, weight, number = chunk
        is_used = _checked_rows(chunk, bins, rows)
        pixel = np.full(len(ra), -1)
        is_inside = np.zeros(len(ra), bool)
        is_inside[is_used] = footprint.at(ra[is_used], dec[is_used])[0] > 0
        if not drop_outside and (off := np.flatnonzero(is_used & ~is_inside)).size:
            raise SbiError(
                f"Row {rows + off[0] + 1}, at RA {ra[off[0]]:.4f} and declination "
                f"{dec[off[0]]:.4f}, is outside the footprint, as are {len(off):,} of the first "
                f"{rows + len(ra):,} rows. Check that angles are in degrees, or use --drop-outside."
            )
        pixel[is_inside] = geometry.locate(ra[is_inside], dec[is_inside])
        kept = pixel >= 0
        e1, e2, weight, index = e1[kept], e2[kept], weight[kept], number[kept].astype(int) - 1
        for total, values in zip(sums, (e1, E2_SIGNS[e2_along] * e2), strict=True):
            total += np.bincount(index * pixels + pixel[kept], weight * values, len(total))
        moments = weight, weight**2, weight**2 * (e1**2 + e2**2) / 2
        totals += [np.bincount(index, values, bins) for values in moments]
        rows, galaxies = rows + len(ra), galaxies + int(kept.sum())
        outside += int(np.sum(is_used & ~kept))
    weight, squares, scatter = totals
    if not weight.all():
        raise SbiError(f"Bin {np.argmin(weight) + 1} has no galaxy with weight in the footprint.")
    mean_weight = weight / pixels
    shear = sums.reshape(2, bins, pixels).swapaxes(0, 1) / mean_weight[:, None, None]
    noise_power = scatter / mean_weight**2 * geometry.pixel_area**2 / geometry.domain_area
    density = weight**2 / squares / (geometry.coverage.sum() * geometry.pixel_arcmin**2)
    maps = ShearMaps(survey, np.ascontiguousarray(shear, np.float32), noise_power)
    return BinnedCatalogue(maps, galaxies, outside, density, np.sqrt(scatter / squares))


def read_catalogue(path: Path, columns: Columns) -> Iterator[Array]:
    """The binary table that has the columns, a piece at a time. They are checked at once."""
    start, rows, table = _find_table(path, columns)
    chosen = [table[name] for name in astuple(columns)]
    for column in chosen:
        if column.dtype.kind not in "fiu" or column.dtype.shape or column.format.format in "LXPQ":
            raise SbiError(f"Column {column.name} of {path} must hold one number in each row.")
    for column in chosen[:2]:
        if (column.unit or "deg").lower()[:3] != "deg":
            raise SbiError(f"Column {column.name} of {path} is in {column.unit}, not degrees.")
    record = table.dtype.newbyteorder(">")
    if path.stat().st_size < start + rows * record.itemsize:
        raise SbiError(f"{path} is cut short. Copy it again.")
    step = min(max(_BYTES_AT_ONCE // record.itemsize, 1), _MOST_ROWS_AT_ONCE)

    def pieces() -> Iterator[Array]:
        # A memory map would keep every page that it has read resident.
        with path.open("rb") as file:
            file.seek(start)
            for done in range(0, rows, step):
                records = np.fromfile(file, record, min(step, rows - done))
                yield np.array([_values(records[column.name], column) for column in chosen])

    return pieces()


def _values(stored: Array, column: fits.Column) -> Array:
    values = stored.astype(float) * (column.bscale or 1) + (column.bzero or 0)
    return values if column.null is None else np.where(stored == column.null, np.nan, values)


def _find_table(path: Path, columns: Columns) -> tuple[int, int, fits.ColDefs]:
    """Where its rows start in the file, how many there are, and its columns."""
    wanted = [name.lower() for name in astuple(columns)]
    try:
        with (
            warnings.catch_warnings(action="ignore", category=AstropyWarning),
            fits.open(path) as file,
        ):
            tables = [
                (hdu.fileinfo()["datLoc"], hdu.header["NAXIS2"], hdu.columns)
                for hdu in file
                if isinstance(hdu, fits.BinTableHDU)
            ]
        with path.open("rb") as raw:
            is_plain = raw.read(6) == b"SIMPLE"
    except OSError as error:
        raise SbiError(
            f"Cannot read {path}: {error.strerror or 'it is not a FITS file'}."
        ) from None
    if not is_plain:
        raise SbiError(f"{path} is compressed, so it cannot be streamed. Uncompress it.")
    if not tables:
        raise SbiError(f"{path} holds no binary table.")
    found = max(tables, key=lambda table: len({*wanted} & {*map(str.lower, table[2].names)}))
    names = [name.lower() for name in found[2].names]
    for role, name in zip(vars(columns), wanted, strict=True):
        if name not in names:
            raise SbiError(
                f"{path} has no column {name}: name it with --{role}. {suggestion(name, names)}"
            )
    return found


def _checked_rows(chunk: Array, bins: int, rows_before: int) -> Array:
    """Which rows have weight. The others may hold anything."""
    _, dec, e1, e2, weight, number = chunk
    is_used = weight != 0
    names = vars(Columns())
    rules = [(n, v, np.isfinite(v), "is not finite") for n, v in zip(names, chunk, strict=True)]
    rules += [
        ("weight", weight, weight >= 0, "is negative"),
        ("dec", dec, abs(dec) <= 90, "is not a declination in degrees"),
        ("e1", e1, abs(e1) < 9, "is no ellipticity"),
        ("e2", e2, abs(e2) < 9, "is no ellipticity"),
        ("bin", number, np.isin(number, range(1, bins + 1)), f"is not a bin from 1 to {bins}"),
    ]
    for name, values, is_good, fault in rules:
        if (bad := np.flatnonzero(is_used & ~is_good)).size:
            raise SbiError(
                f"Row {rows_before + bad[0] + 1} of the catalogue has {name} = {values[bad[0]]:g}, "
                f"which {fault}. Remove such rows, or give them a weight of 0."
            )
    return is_used
