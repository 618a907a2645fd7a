"""Footprints: rectangular tiles, or a HEALPix mask."""

from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.storage.matrix_file import read_matrix

_MOST_TILES, _HIGHEST_NSIDE, _OUTLINE_NSIDE = 100_000, 4096, 128


class Footprint(ABC):
    """`boxes` enclose it, in rows of the least and greatest RA and declination, in degrees.

    The greatest RA passes 360 where a box spans RA 0.
    """

    boxes: Array

    @abstractmethod
    def at(self, ra: Array, dec: Array) -> tuple[Array, Array]:
        """The coverage, from 0 to 1, and the depth at each position."""

    def averaged(self, ra: Array, dec: Array) -> tuple[Array, Array]:
        """The same for pixels, from points of shape (n_pixels, n_points) that fill each evenly.

        A point with a declination of NaN counts as unobserved.
        """
        coverage, depth = np.zeros((2, *ra.shape))
        known = ~np.isnan(dec)
        coverage[known], depth[known] = self.at(ra[known], dec[known])
        total = coverage.sum(axis=1)
        return total / ra.shape[1], (coverage * depth).sum(axis=1) / np.where(total, total, 1)


class Tiles(Footprint):
    """Rectangles in RA and declination. Where they overlap, the last counts.

    Parameters
    ----------
    table
        One row a tile: the least and greatest RA and the least and greatest declination in degrees,
        then optionally the unmasked share of its area, and then its depth. Without that, each
        tile has a random depth, which is always the same.
    """

    def __init__(self, table: Array, name: str = "the tiles") -> None:
        table = np.array(table, dtype=float, ndmin=2)
        if not (4 <= table.shape[1] <= 6 and len(table) <= _MOST_TILES):
            raise SbiError(
                f"{name} must have at most {_MOST_TILES:,} rows of ra_min ra_max dec_min dec_max, "
                f"then optionally coverage and depth. It has {len(table)} of {table.shape[1]}."
            )
        coverage = table[:, 4] if table.shape[1] > 4 else np.ones(len(table))
        depth = table[:, 5] if table.shape[1] > 5 else generator(0).normal(size=len(table))
        west, east, south, north = table[:, :4].T
        width = np.where(east < west, east + 360, east) - west
        for is_good, rule in (
            ((width > 0) & (width <= 360), "its RA must span more than 0 and at most 360 degrees"),
            ((south >= -90) & (south < north) & (north <= 90), "its declination must rise in ±90"),
            ((coverage >= 0) & (coverage <= 1), "its coverage must be from 0 to 1"),
        ):
            if not is_good.all():
                raise SbiError(f"Tile {np.argmin(is_good) + 1} of {name} is wrong: {rule}.")
        if not (kept := coverage > 0).any():
            raise SbiError(f"No tile of {name} has any coverage.")
        self.boxes = np.column_stack([west % 360, west % 360 + width, south, north])[kept]
        self._values = np.column_stack([coverage, depth])[kept]

    def at(self, ra: Array, dec: Array) -> tuple[Array, Array]:
        order = np.argsort(ra := ra % 360)
        ra, dec, tile = ra[order], dec[order], np.full(len(ra), -1)
        for turn in (0, 360):
            ranges = np.searchsorted(ra, self.boxes[:, :2] - turn)
            for index in np.flatnonzero(ranges[:, 1] > ranges[:, 0]):
                points, (south, north) = slice(*ranges[index]), self.boxes[index, 2:]
                is_inside = (dec[points] >= south) & (dec[points] < north)
                np.maximum(tile[points], index, out=tile[points], where=is_inside)
        values = np.empty((len(ra), 2))
        values[order] = np.vstack([self._values, [0, 0]])[tile]
        return values[:, 0], values[:, 1]


class HealpixMask(Footprint):
    """Maps in RING order and equatorial coordinates: the coverage and, optionally, the depth."""

    def __init__(self, coverage: Array, depth: Array | None = None, name: str = "the mask") -> None:
        healpy = optional_module("healpy")
        coverage = np.where(coverage == coverage.dtype.type(healpy.UNSEEN), 0, coverage)
        if not (((coverage >= 0) & (coverage <= 1)).all() and coverage.any()):
            raise SbiError(f"{name} must hold values from 0 to 1, with no NaN and not only zeros.")
        if depth is not None and not (abs(depth[coverage > 0]) < -healpy.UNSEEN / 2).all():
            raise SbiError(f"The depth in {name} is NaN or UNSEEN where there is coverage.")
        self._coverage = coverage
        self._depth = np.zeros_like(coverage) if depth is None else np.where(coverage, depth, 0)
        self._nside = healpy.get_nside(coverage)
        nside = min(self._nside, _OUTLINE_NSIDE)
        seen = np.flatnonzero(healpy.ud_grade(coverage.astype(np.float32, copy=False), nside))
        ra, dec = healpy.pix2ang(nside, seen, lonlat=True)
        radius = healpy.max_pixrad(nside, degrees=True)
        south, north = (dec - radius).clip(-90), (dec + radius).clip(max=90)
        across = (radius / np.cos(np.radians(np.maximum(-south, north)))).clip(max=180)
        west = (ra - across) % 360
        self.boxes = np.column_stack([west, west + 2 * across, south, north])

    def at(self, ra: Array, dec: Array) -> tuple[Array, Array]:
        pixels = optional_module("healpy").ang2pix(self._nside, ra, dec, lonlat=True)
        return self._coverage[pixels], self._depth[pixels]


def read_footprint(path: Path) -> Footprint:
    """A HEALPix FITS file, whose second column is the depth if it has one, or a table of tiles."""
    if not path.name.lower().removesuffix(".gz").endswith((".fits", ".fit")):
        return Tiles(read_matrix(path), str(path))
    healpy = optional_module("healpy")
    try:
        header = fits.getheader(path, 1)
        if header["NSIDE"] > _HIGHEST_NSIDE:
            raise SbiError(f"{path} has an nside above {_HIGHEST_NSIDE}. Degrade it.")
        if not header.get("COORDSYS", "C").upper().startswith(("C", "Q", "EQ")):
            raise SbiError(f"{path} is not in equatorial coordinates. Rotate it.")
        maps = np.atleast_2d(healpy.read_map(path, field=None, dtype=np.float32))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SbiError(f"Cannot read {path} as a HEALPix map: {error}") from None
    return HealpixMask(maps[0], maps[1] if len(maps) > 1 else None, str(path))


def optional_module(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise SbiError(
            f"The sphere and HEALPix masks need {name}: pip install 'cosmosis-sbi[sphere]'."
        ) from None
