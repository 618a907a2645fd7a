"""The curved geometry: HEALPix maps, with shells drawn by GLASS."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from camb.mathutils import pcl_coupling_matrix

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.sky.footprints import Footprint, optional_module
from sbi_sampler.maps.sky.geometry import Convergence, Geometry, band_membership, renumbering

NSIDES = tuple(2**power for power in range(4, 11))

_POINTS_A_SIDE, _PIXELS_AT_ONCE = 4, 2**16
# A Gaussian of this width gives HEALPix's tabulated window, which healpy would download, to 0.2%.
_WINDOW_WIDTH = 0.0448
_TO_HEALPIX = -1  # its axes point south and east, a right angle from ours


class SphereGeometry(Geometry):
    """The pixels at `nside` that `footprint` touches. Fields are band-limited at twice `nside`."""

    def __init__(self, footprint: Footprint, nside: int) -> None:
        if nside not in NSIDES:
            raise SbiError(f"nside must be a power of 2 from {NSIDES[0]} to {NSIDES[-1]}.")
        self._glass, self._healpy = optional_module("glass"), optional_module("healpy")
        self._nside, self._size = nside, 12 * nside**2
        self.pixel_area, self.domain_area = 4 * np.pi / self._size, 4 * np.pi
        south, north = footprint.boxes[:, 2].min(), footprint.boxes[:, 3].max()
        self._bounds = np.array([[0, 360, south, north]])
        self._pixels, self.coverage, self.depth = self._sample(footprint, south, north)
        if not self._pixels.size:
            raise SbiError("The footprint is smaller than a pixel.")
        ell, m = self._healpy.Alm.getlm(2 * nside)
        self._modes = np.argsort(ell, kind="stable")
        self.ell, self.multiplicity = ell[self._modes], np.where(m[self._modes], 2.0, 1.0)

    @cached_property
    def pixel_window(self) -> Array:
        ell = np.arange(self.highest_ell + 1)
        return np.exp(-_WINDOW_WIDTH * self.pixel_area * ell * (ell + 1))

    @property
    def bounds(self) -> Array:
        return self._bounds

    @cached_property
    def neighbours(self) -> Array:
        found = self._healpy.get_all_neighbours(self._nside, self._pixels)
        # A few pixels have only seven, and one of those then counts twice.
        return self._places[np.where(found < 0, found.max(axis=0), found)]

    def locate(self, ra: Array, dec: Array) -> Array:
        return self._places[self._healpy.ang2pix(self._nside, ra, dec, lonlat=True)]

    def convergence_sampler(
        self, spectra_up_to: Callable[[int], Array], shift: float | None
    ) -> Convergence:
        glass, spectra = self._glass, spectra_up_to(self.highest_ell)
        field = glass.grf.Normal() if shift is None else glass.grf.Lognormal(shift)
        if shift is not None:
            solved = [glass.solve_gaussian_spectra([field], [row])[0] for row in spectra]
            spectra = np.clip(solved, 0, None)

        def draw(weights: Array, rng: np.random.Generator) -> Array:
            sums = np.zeros((len(weights), self._size))
            for spectrum, column in zip(spectra, weights.T, strict=True):
                (shell,) = glass.generate([field], [spectrum], self._nside, rng=rng)
                for total, weight in zip(sums, column, strict=True):
                    total += weight * shell
            modes = [self._healpy.map2alm(row, self.highest_ell, iter=1) for row in sums]
            return np.array(modes)[:, self._modes]

        return draw

    def shear(self, modes: Array) -> Array:
        ell = self.ell.clip(1)
        factor = _TO_HEALPIX * np.sqrt((ell + 2.0) * (ell - 1) / (ell * (ell + 1)))
        spin_maps = (
            self._healpy.alm2map_spin([alm, 0 * alm], self._nside, 2, self.highest_ell)
            for alm in self._in_healpy_order(modes * factor)
        )
        return np.array([np.take(pair, self._pixels, axis=1) for pair in spin_maps], np.float32)

    def e_and_b(self, shear: Array) -> Array:
        modes = [self._healpy.map2alm_spin(self._whole(g), 2, self.highest_ell) for g in shear]
        return _TO_HEALPIX * np.swapaxes(modes, 0, 1)[..., self._modes]

    def scalar_maps(self, modes: Array) -> Array:
        alms = self._in_healpy_order(modes)
        return np.array([self._healpy.alm2map(a, self._nside)[self._pixels] for a in alms], "f4")

    def mixing(self, first: Array, second: Array, edges: Array) -> Array:
        maps, highest = self._whole(np.array([first, second])), self.highest_ell
        power = self._healpy.anafast(*maps, lmax=3 * self._nside - 1, iter=0)
        power = np.pad(power, (0, 2 * highest + 1 - len(power)))
        matrices = np.array(pcl_coupling_matrix(power, highest, pol=True)[2:])
        bands = band_membership(edges, highest) * self.mode_counts
        return bands / bands.sum(axis=1, keepdims=True) @ matrices

    @cached_property
    def _places(self) -> Array:
        return renumbering(self._pixels, self._size)

    def _sample(self, footprint: Footprint, south: float, north: float) -> list[Array]:
        healpy, nside, pieces = self._healpy, self._nside, []
        limits = np.radians([90 - north, 90 - south])
        candidates = healpy.query_strip(nside, *limits, inclusive=True)
        for pixels in np.array_split(candidates, len(candidates) // _PIXELS_AT_ONCE + 1):
            count = _POINTS_A_SIDE**2
            points = healpy.ring2nest(nside, pixels)[:, None] * count + np.arange(count)
            positions = healpy.pix2ang(nside * _POINTS_A_SIDE, points, nest=True, lonlat=True)
            coverage, depth = footprint.averaged(*positions)
            pieces.append([values[coverage > 0] for values in (pixels, coverage, depth)])
        return [np.concatenate(values) for values in zip(*pieces, strict=True)]

    def _whole(self, maps: Array) -> Array:
        whole = np.zeros((len(maps), self._size))
        whole[:, self._pixels] = maps
        return whole

    def _in_healpy_order(self, modes: Array) -> Array:
        alms = np.zeros((len(modes), len(self._modes)), complex)
        alms[:, self._modes[: modes.shape[1]]] = modes
        return alms
