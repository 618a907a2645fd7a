"""The flat geometry: a periodic box of square pixels, transformed by FFTs in float32."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import fft

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.sky.footprints import Footprint
from sbi_sampler.maps.sky.geometry import (
    Convergence,
    Geometry,
    band_membership,
    complex_normals,
    renumbering,
)
from sbi_sampler.maps.sky.strips import PADDING, Strips

_POINTS_A_SIDE = 4


class FlatGeometry(Geometry):
    """The `cells` of the box of `strips`, by flat index, with their `coverage` and `depth`."""

    def __init__(self, strips: Strips, cells: Array, coverage: Array, depth: Array) -> None:
        self._strips, self._cells, self._shape = strips, cells, strips.shape
        self.coverage, self.depth = coverage, depth
        rows, columns = self._shape
        self._side = side = float(np.radians(strips.pixel))
        self.pixel_area, self.domain_area = side**2, side**2 * rows * columns
        wave = 2 * np.pi * (fft.rfftfreq(columns, side) + 1j * fft.fftfreq(rows, side)[:, None])
        self._grid_ell = np.rint(abs(wave)).astype(int)
        # The Nyquist modes have no direction, and the corners beyond them are not isotropic.
        modes = np.flatnonzero(self._grid_ell < int(np.pi / side))
        self._modes = modes[np.argsort(self._grid_ell.flat[modes], kind="stable")]
        self.ell = self._grid_ell.flat[self._modes]
        self.multiplicity = np.where(self._modes % wave.shape[1], 2.0, 1.0)
        self._spin = np.exp(2j * np.angle(wave.flat[self._modes]))
        self._cos, self._sin = self._spin.real.astype("f4"), self._spin.imag.astype("f4")
        self._to_modes = np.float32(self.pixel_area / np.sqrt(self.domain_area))

    @classmethod
    def of(
        cls, footprint: Footprint, pixel_arcmin: float, padding: float = PADDING
    ) -> FlatGeometry:
        """Strips that hold `footprint`, with `padding` empty degrees. A wide one is refused."""
        strips, pieces = Strips.around(footprint.boxes, pixel_arcmin / 60, padding), []
        for index in range(len(strips.bounds)):
            cells, ra, dec = strips.points(index, _POINTS_A_SIDE)
            coverage, depth = footprint.averaged(ra, dec)
            pieces.append([values[coverage > 0] for values in (cells, coverage, depth)])
        cells, coverage, depth = map(np.concatenate, zip(*pieces, strict=True))
        if not cells.size:
            raise SbiError("The footprint is smaller than a pixel.")
        return cls(strips, cells, coverage, depth)

    @classmethod
    def unmasked(cls, rows: int, columns: int, pixel_arcmin: float) -> FlatGeometry:
        """A whole periodic box on the equator. `columns` must be even."""
        pixel, size = pixel_arcmin / 60, rows * columns
        north = np.degrees(np.arcsin(np.radians(rows * pixel / 2)))
        bounds = np.array([[0, columns * pixel, -north, north]])
        strips = Strips(bounds, pixel, np.zeros(1, int), (rows, columns))
        return cls(strips, np.arange(size), np.ones(size), np.zeros(size))

    @cached_property
    def pixel_window(self) -> Array:
        """That of a square, averaged over directions."""
        angles = (np.arange(8) + 0.5) * np.pi / 32
        cycles = np.arange(self.highest_ell + 1)[:, None] * self._side / (2 * np.pi)
        window = np.sinc(cycles * np.cos(angles)) * np.sinc(cycles * np.sin(angles))
        return np.sqrt(np.mean(window**2, axis=1))

    @property
    def bounds(self) -> Array:
        return self._strips.bounds

    @cached_property
    def neighbours(self) -> Array:
        places = self._places[:-1].reshape(self._shape)
        steps = [(y, x) for y in (0, -1, 1) for x in (0, -1, 1) if x or y]
        return np.array([np.roll(places, step, (0, 1)).flat[self._cells] for step in steps])

    def locate(self, ra: Array, dec: Array) -> Array:
        return self._places[self._strips.cells(ra, dec)]

    def convergence_sampler(
        self, spectra_up_to: Callable[[int], Array], shift: float | None
    ) -> Convergence:
        spectra = spectra_up_to(int(self._grid_ell.max())) / self.pixel_area
        shells = [self._gaussian_field(spectrum, shift) for spectrum in spectra]
        fields = np.empty((len(shells), *self._shape), np.float32)

        def draw(weights: Array, rng: np.random.Generator) -> Array:
            for field, (amplitude, variance) in zip(fields, shells, strict=True):
                modes = complex_normals(amplitude.shape, rng)
                modes *= amplitude
                field[:] = self._inverse(modes)
                if shift is not None:
                    field -= variance / 2
                    np.exp(field, out=field)
                    field -= 1
            sums = (weights * (shift or 1)).astype(np.float32) @ fields.reshape(len(fields), -1)
            return np.array([self._forward(row.reshape(self._shape)) for row in sums])

        return draw

    def shear(self, modes: Array) -> Array:
        return np.stack([self.scalar_maps(modes * f) for f in (self._cos, self._sin)], axis=1)

    def e_and_b(self, shear: Array) -> Array:
        box, modes = np.zeros(self._shape, np.float32), []
        for component in shear.reshape(-1, shear.shape[-1]):
            box.ravel()[self._cells] = component
            modes.append(self._forward(box))
        first, second = np.array(modes[::2]), np.array(modes[1::2])
        cos, sin = self._cos, self._sin
        return np.array([first * cos + second * sin, second * cos - first * sin])

    def scalar_maps(self, modes: Array) -> Array:
        maps = np.empty((len(modes), len(self._cells)), np.float32)
        for row, values in zip(maps, modes, strict=True):
            grid = np.zeros(self._grid_ell.shape, np.complex64)
            grid.ravel()[self._modes[: len(values)]] = values / self._to_modes
            row[:] = self._inverse(grid).ravel()[self._cells]
        return maps

    def mixing(self, first: Array, second: Array, edges: Array) -> Array:
        # The kernel is the weights' cross-power times cos^2 or sin^2 of twice the angle between
        # two modes. Each convolution is a product with the weights' correlation function.
        boxes = np.zeros((2, np.prod(self._shape)))
        boxes[:, self._cells] = first, second
        a, b = fft.rfft2(boxes.reshape(2, *self._shape))
        correlation = fft.irfft2((a * b.conj()).real, self._shape) / boxes.shape[1]

        def convolved(values: Array) -> Array:
            grid = np.zeros(self._grid_ell.shape)
            grid.flat[self._modes] = values
            return fft.rfft2(correlation * fft.irfft2(grid, self._shape)).real.flat[self._modes]

        turn, windows = self._spin**2, []
        for members in band_membership(edges, self.highest_ell):
            band = members[self.ell] / (members @ self.mode_counts)
            total = convolved(band)
            difference = sum(part * convolved(band * part) for part in (turn.real, turn.imag))
            responses = (total + difference) / 2, (total - difference) / 2
            windows.append([np.bincount(self.ell, r * self.multiplicity) for r in responses])
        return np.swapaxes(windows, 0, 1)

    @cached_property
    def _places(self) -> Array:
        return renumbering(self._cells, int(np.prod(self._shape)))

    def _gaussian_field(self, spectrum: Array, shift: float | None) -> tuple[Array, float]:
        """The amplitude of each mode and the variance, of the field that is exponentiated."""
        power, variance = spectrum.astype(np.float32)[self._grid_ell], 0.0
        if shift is not None:
            correlation = fft.irfft2(power, self._shape) / np.float32(shift**2)
            if correlation.min() <= -1:
                raise ValueError(f"no lognormal field with a shift of {shift:g} has this spectrum")
            power = fft.rfft2(np.log1p(correlation)).real.clip(0)
            variance = (
                float(2 * power.sum(dtype=float) - power[:, [0, -1]].sum()) / correlation.size
            )
        amplitude = np.sqrt(power * np.float32(np.prod(self._shape) / 2))
        amplitude[:, [0, -1]] *= np.sqrt(2)  # the inverse transform drops half of their variance
        return amplitude, variance

    def _forward(self, box: Array) -> Array:
        return fft.rfft2(box).ravel()[self._modes] * self._to_modes

    def _inverse(self, grid: Array) -> Array:
        """It overwrites `grid`, which saves the copy that `irfft2` makes."""
        return fft.irfft(fft.ifft(grid, axis=0, overwrite_x=True), self._shape[1])
