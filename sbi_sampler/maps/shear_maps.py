"""Tomographic shear maps, simulated or observed. Every statistic starts from these."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.survey import Survey


@dataclass(frozen=True)
class ShearMaps:
    """The shear of each bin, on the footprint's pixels.

    Parameters
    ----------
    survey
        Its weights and its geometry.
    shear
        Of shape (n_bins, 2, n_pixels): the sum of weight times ellipticity in each pixel, over the
        mean weight in a pixel. Its expectation is `survey.weights` times the true shear.
    noise_power
        Each bin's shape noise, as it adds to the mean square of `modes`.
    """

    survey: Survey
    shear: Array
    noise_power: Array
    _smoothed: dict[tuple[float, ...], Array] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def modes(self) -> Array:
        """E and B, of shape (2, n_bins, n_modes)."""
        return self.survey.geometry.e_and_b(self.shear)

    def convergence(self, scale: float, low: float, high: float) -> Array:
        """Kaiser-Squires maps, of shape (n_bins, n_pixels).

        They are smoothed by a Gaussian with a standard deviation of `scale` arcminutes, and hold
        only the multipoles from `low` to `high`.
        """
        if (key := (scale, low, high)) not in self._smoothed:
            geometry = self.survey.geometry
            ell = geometry.ell[: np.searchsorted(geometry.ell, high)]
            kept = smoothing(self.survey, *key).astype(np.float32)[ell]
            self._smoothed[key] = geometry.scalar_maps(self.modes[0, :, : len(ell)] * kept)
        return self._smoothed[key]


def smoothing(survey: Survey, scale: float, low: float, high: float) -> Array:
    """The filter of `ShearMaps.convergence`, at each whole multipole."""
    survey.require_resolved(low, high)
    ell = np.arange(survey.geometry.highest_ell + 1)
    if not 0 <= (width := np.radians(scale / 60)) * low < 3:
        raise SbiError(f"A scale of {scale:g} arcminutes is negative, or smooths every mode away.")
    return np.exp(-((ell * width) ** 2) / 2) * (ell >= low) * (ell < high)


def convergence_noise(survey: Survey, scale: float, low: float, high: float) -> Array:
    """Each bin's standard deviation of shape noise in `ShearMaps.convergence`, far from edges."""
    geometry = survey.geometry
    if not survey.noise_power.all():
        raise SbiError("Statistics of signal over noise need a dispersion above 0.")
    modes = geometry.mode_counts @ smoothing(survey, scale, low, high) ** 2
    return np.sqrt(survey.noise_power * modes / (len(geometry.coverage) * geometry.pixel_area))
