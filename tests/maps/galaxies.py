"""Catalogues for the tests and the benchmark."""

import numpy as np
from astropy.table import Table

NAMES = ("RA", "Dec", "e1", "e2", "weight", "bin")


def scattered(footprint, count, rng):
    """Of `count` even positions in its boxes, those that its coverage keeps."""
    west, east = footprint.boxes[:, :2].T
    south, north = np.sin(np.radians(footprint.boxes[:, 2:].T))
    areas = (east - west) * (north - south)
    box = rng.choice(len(areas), count, p=areas / areas.sum())
    ra = rng.uniform(west[box], east[box]) % 360
    dec = np.degrees(np.arcsin(rng.uniform(south[box], north[box])))
    kept = rng.random(count) < footprint.at(ra, dec)[0]
    return ra[kept], dec[kept]


def galaxies_on(shear, geometry, footprint, count, dispersion, rng):
    """Rows of `NAMES` with the shear of their pixels, and e2 positive to the north-west."""
    ra, dec = scattered(footprint, count, rng)
    pixel, index = geometry.locate(ra, dec), rng.integers(len(shear), size=len(ra))
    e1, e2 = shear[index, :, pixel].T + dispersion * rng.normal(size=(2, len(ra)))
    return np.array([ra, dec, e1, -e2, rng.uniform(5, 15, len(ra)), index + 1])


def write_catalogue(path, rows):
    types = ["f8", "f8", "f4", "f4", "f4", "i2"]
    Table(list(rows), names=NAMES, dtype=types).write(path, overwrite=True)
    return path
