"""KiDS-1000's footprint and measured band powers, from public files under the MIT licence.

The tile edges are the KiDS Consortium's. The rest are from Tröster et al. (2022), arXiv:2109.04458.
"""

import os
from pathlib import Path

import numpy as np
import pooch

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.sky.footprints import Tiles
from sbi_sampler.theory.kids_release import ReleaseFile, data_folder, release_path

HOST = "https://raw.githubusercontent.com/"
_KIDS = "KiDS-WL/Cat_to_Obs_K1000_P1/36676da44471979dacb779155d7e6e7212ae1f4f"
_TROESTER = "tilmantroester/KiDS-1000xtSZ/2b471851f576c58c9b17002684c1e846f647e61b"

TILE_EDGES = ReleaseFile(
    f"{_KIDS}/Calc_2pt_Stats/2D_GGL",
    "maps/KiDS_Patches.dat",
    "8bd144687840eb9123e67d3d055fb25055b173f8b74175af4bdb3d0a519be957",
)
TILE_AREAS = ReleaseFile(
    f"{_TROESTER}/data/shear_stats",
    "maps/K1000_eff_area.txt",
    "b7e240eef2e02af361f3a256d5c3f7b0c09544f271b53302ebfa1fe58415da7c",
)
BAND_POWERS = ReleaseFile(
    f"{_TROESTER}/results/measurements/shear_KiDS1000_shear_KiDS1000/likelihood/data",
    "maps/Cl_EE_shear_KiDS1000_gal.txt",
    "077ec3e2ab8b2845d205ddcdc9110e1435bd712994c77e1f19744370fefda9f4",
)
FILES = (TILE_EDGES, TILE_AREAS, BAND_POWERS)

BANDS = (100.0, 1500.0, 8)  # those that Tröster et al. use, which are their third to tenth
USED_BANDS = slice(2, 10)


def kids_tiles() -> Tiles:
    """The tiles of KiDS-1000. Masks around stars are spread evenly over each."""
    lines = _path(TILE_EDGES).read_text().splitlines()
    edges = {name: values for name, *values in map(str.split, lines)}
    rows = np.loadtxt(_path(TILE_AREAS), dtype=str)
    west, east, south, north = table = np.array([edges[name] for name in rows[:, 0]], float).T
    area = (east - west) % 360 * np.degrees(np.sin(np.radians(north)) - np.sin(np.radians(south)))
    unmasked = rows[:, -1].astype(float) / 3600  # the mask of the shear catalogue
    return Tiles(np.column_stack([table.T, unmasked / area]), "KiDS-1000")


def measured_band_powers() -> Array:
    """Decoupled EE, of shape (n_pairs, n_bands), in the order of `PseudoCl`."""
    return np.loadtxt(_path(BAND_POWERS), encoding="utf-8")[USED_BANDS, 1:].T


def download_map_files() -> list[Path]:
    """Beside the release files. A damaged file is replaced only in our own cache."""
    for file in FILES:
        path = data_folder() / file.name
        if not (os.environ.get("KIDS_DATA_DIR") and path.exists()):
            url = f"{HOST}{file.remote_folder}/{path.name}"
            try:
                pooch.retrieve(url, known_hash=file.sha256, fname=path.name, path=path.parent)
            except (OSError, ValueError) as error:
                cause = "wrong checksum" if type(error) is ValueError else type(error).__name__
                raise SbiError(
                    f"Could not download {url} into {path.parent} ({cause}). Try again, or fetch "
                    "it elsewhere and put it there."
                ) from None
    return [release_path(file) for file in FILES]


def _path(file: ReleaseFile) -> Path:
    try:
        return release_path(file)
    except SbiError as error:
        raise SbiError(
            str(error).replace("`cosmosis-sbi data", "`cosmosis-sbi data --maps")
        ) from None
