"""A survey's galaxies on a pixel grid: how many each pixel holds, and how noisy they are."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.sky.geometry import Geometry

_MOST_BINS = 20


@dataclass(frozen=True)
class VariableDepth:
    """What one standard deviation of the footprint's depth does, for all bins or for each.

    Parameters
    ----------
    density, dispersion
        The change in the logarithm of the galaxies' density and ellipticity dispersion.
    redshift
        The shift in their redshifts. Its effect on the shear is taken to first order.
    """

    density: Array | float = 0.0
    dispersion: Array | float = 0.0
    redshift: Array | float = 0.0


class Survey:
    """The tomographic bins of a survey, on the pixels of its footprint.

    Parameters
    ----------
    geometry
        The pixels.
    density
        Each bin's effective number of galaxies in an unmasked square arcminute.
    dispersion
        Their ellipticity dispersion in each component, for all bins or for each.
    depth
        How those vary over the footprint, about the same means.
    pixel_window
        Whether shear is averaged over each pixel, as a binned catalogue's is.

    Attributes
    ----------
    weights
        Each pixel's expected galaxies over their mean, of shape (n_bins, n_pixels).
    noise
        The standard deviation of the shape noise in each component of the weighted shear.
    redshift_offsets
        Each pixel's shift in redshift, or None if there is none.
    window
        What multiplies the shear at each whole multipole.
    """

    def __init__(
        self,
        geometry: Geometry,
        density: Array,
        dispersion: Array | float,
        depth: VariableDepth | None = None,
        *,
        pixel_window: bool = True,
    ) -> None:
        self.geometry, self.bins, self.has_pixel_window = geometry, np.size(density), pixel_window
        if self.bins > _MOST_BINS:
            raise SbiError(f"Maps can have at most {_MOST_BINS} bins, not {self.bins}.")
        density, dispersion = (
            self.per_bin(density, "density"),
            self.per_bin(dispersion, "dispersion"),
        )
        if density.min() <= 0 or dispersion.min() < 0:
            raise SbiError(
                "The galaxies' density must be positive, and their dispersion 0 or more."
            )
        self.density, self.dispersion = density[:, 0], dispersion[:, 0]
        slopes = {
            n: self.per_bin(v, f"depth_{n}") for n, v in vars(depth or VariableDepth()).items()
        }
        x = _standard_depth(geometry) if np.any([*slopes.values()]) else 0 * geometry.depth

        weights = geometry.coverage * np.exp(slopes["density"] * x)
        weights /= weights.mean(axis=1, keepdims=True)

        def over_galaxies(values: Array) -> Array:
            return np.mean(weights * values, axis=1, keepdims=True)

        variance = np.exp(2 * slopes["dispersion"] * x)
        variance *= dispersion**2 / over_galaxies(variance)
        galaxies = density * geometry.pixel_arcmin**2 * geometry.coverage.mean()
        self.weights = weights.astype(np.float32)
        self.noise = np.sqrt(weights * variance / galaxies).astype(np.float32)
        self.noise_power = geometry.domain_mean(self.noise**2) * geometry.pixel_area
        offsets = (slopes["redshift"] * (x - over_galaxies(x))).astype(np.float32)
        self.redshift_offsets = offsets if offsets.any() else None
        self.window = geometry.pixel_window if pixel_window else np.ones(geometry.highest_ell + 1)

    def per_bin(self, values: Array | float, name: str) -> Array:
        """A column, from one value for all bins or one for each."""
        if np.size(values) not in (1, self.bins) or not np.isfinite(values).all():
            raise SbiError(
                f"`{name}` must be one finite number, or one for each of {self.bins} bins."
            )
        return np.resize(np.asarray(values, dtype=float), (self.bins, 1))

    def require_resolved(self, low: float, high: float) -> None:
        """Past half of the Nyquist multipole, a binned catalogue holds aliased power."""
        geometry = self.geometry
        limit = geometry.highest_ell
        if self.has_pixel_window:
            limit = min(limit, int(np.pi / np.sqrt(geometry.pixel_area) / 2))
        if not 2 <= low < high:
            raise SbiError(f"Multipoles must rise from 2 or more, not from {low:g} to {high:g}.")
        if high > limit:
            raise SbiError(
                f"Pixels of {geometry.pixel_arcmin:.3g} arcminutes resolve multipoles up to "
                f"{limit}, not {high:g}. Use smaller pixels."
            )


def _standard_depth(geometry: Geometry) -> Array:
    centred = geometry.depth - np.average(geometry.depth, weights=geometry.coverage)
    spread = np.sqrt(np.average(centred**2, weights=geometry.coverage))
    if spread <= 1e-6 * abs(geometry.depth).max():
        raise SbiError("Variable depth needs a footprint whose depth varies. Add a depth column.")
    return centred / spread
