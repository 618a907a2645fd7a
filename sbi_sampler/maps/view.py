"""What a report shows of a map-level run: one map, and which points are which statistic."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.maps.shear_maps import ShearMaps

SMOOTHING_IN_PIXELS = 2

_MOST_ACROSS, _MOST_IMAGES = 1200, 4


@dataclass(frozen=True)
class SkyImage:
    """`values` has rows that run north, and NaN off the footprint. `bounds` are as a strip's."""

    values: Array
    bounds: Array


@dataclass(frozen=True)
class MapView:
    """`sizes` gives the points of each statistic in the observed vector `data`, in order."""

    images: list[SkyImage]
    is_observed: bool
    sizes: dict[str, int]
    data: Array

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> MapView:
        images = [SkyImage(arrays[f"image_{i}"], b) for i, b in enumerate(arrays["image_bounds"])]
        sizes = dict(zip(map(str, arrays["statistics"]), map(int, arrays["sizes"]), strict=True))
        return cls(images, bool(arrays["is_observed"]), sizes, arrays["data"])


def view_file(run_folder: Path) -> Path:
    return run_folder.with_name(f"{run_folder.stem}.map_view.npz")


def image_arrays(maps: ShearMaps) -> dict[str, Array]:
    """The convergence of all bins together, on grids of RA and declination."""
    survey, geometry = maps.survey, maps.survey.geometry
    chosen = SMOOTHING_IN_PIXELS * geometry.pixel_arcmin, 2, geometry.highest_ell // 2 - 1
    convergence = np.average(maps.convergence(*chosen), axis=0, weights=survey.density)
    padded = np.append(convergence, np.nan).astype(np.float32)
    areas = np.diff(geometry.bounds[:, :2]) * np.diff(geometry.bounds[:, 2:])
    arrays = {"image_bounds": geometry.bounds[np.argsort(-areas[:, 0])[:_MOST_IMAGES]]}
    for index, (west, east, south, north) in enumerate(arrays["image_bounds"]):
        step = max(geometry.pixel_arcmin / 60, (east - west) / _MOST_ACROSS)
        ra, dec = np.meshgrid(
            *(np.arange(a + step / 2, b, step) for a, b in ((west, east), (south, north)))
        )
        arrays[f"image_{index}"] = padded[geometry.locate(ra, dec)]
    return arrays
