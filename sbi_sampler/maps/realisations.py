"""Draw a survey's shear maps from shells of matter."""

from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.shells import Shells
from sbi_sampler.maps.sky.geometry import complex_normals
from sbi_sampler.maps.survey import Survey


@dataclass(frozen=True)
class ShearBiases:
    """The measured shear is (1 + m) times the true one, plus c. Each is for all bins, or for each.

    `m_error` is the standard deviation of a further m that is drawn for each realisation, with
    all bins fully correlated.
    """

    m: Array | float = 0.0
    m_error: Array | float = 0.0
    c1: Array | float = 0.0
    c2: Array | float = 0.0


class MapSimulator:
    """Realisations of one cosmology. Making it solves for the shells' Gaussian spectra.

    Parameters
    ----------
    survey
        What is observed.
    shells
        From `matter_shells`.
    shift
        A shell's density contrast is lognormal, with its least value at minus this. A smaller
        shift gives more skewness for the same spectra. With None, shells are Gaussian.
    """

    def __init__(self, survey: Survey, shells: Shells, shift: float | None = 1.0) -> None:
        if len(shells.lensing) != survey.bins:
            raise SbiError(
                f"The sources have {len(shells.lensing)} bins, but `density` has {survey.bins}."
            )
        if shift is not None and not shift > 0:
            raise SbiError(f"The shells' shift must be positive, not {shift:g}.")
        self.survey, self.shells, self.shift = survey, shells, shift
        self._convergence = survey.geometry.convergence_sampler(shells.spectra_up_to, shift)
        self._window = survey.window.astype(np.float32)[survey.geometry.ell]
        self._spectra = shells.shear_spectra(survey.geometry.highest_ell)

    def true_shear(self, rng: np.random.Generator) -> Array:
        """Of shape (n_bins, 2, n_pixels), with alignments but no weights, biases or noise."""
        survey, lensing, offsets = self.survey, self.shells.lensing, self.survey.redshift_offsets
        if offsets is not None:
            lensing = np.vstack([lensing, self.shells.lensing_slope])
        shear = survey.geometry.shear(self._convergence(lensing, rng) * self._window)
        if offsets is None:
            return shear
        return shear[: survey.bins] + offsets[:, None] * shear[survey.bins :]

    def draw(self, rng: np.random.Generator, biases: ShearBiases | None = None) -> ShearMaps:
        survey, shear = self.survey, self.true_shear(rng)
        m, m_error, c1, c2 = self._columns(biases)
        shear *= (1 + m + m_error * rng.standard_normal()).astype(np.float32)[:, None]
        shear += np.stack([c1, c2], axis=1).astype(np.float32)
        shear *= survey.weights[:, None]
        noise = complex_normals(survey.noise.shape, rng)
        shear[:, 0] += survey.noise * noise.real
        shear[:, 1] += survey.noise * noise.imag
        return ShearMaps(survey, shear, survey.noise_power)

    def mean_spectra(self, biases: ShearBiases | None = None) -> Array:
        """The maps' `C[i, j, ell]` from 0, before pixels, weights and noise.

        It leaves out additive biases and redshifts that vary with depth, which are not isotropic.
        """
        m, m_error, *_ = self._columns(biases)
        return self._spectra * ((1 + m) * (1 + m).T + m_error * m_error.T)[..., None]

    def _columns(self, biases: ShearBiases | None) -> list[Array]:
        return [self.survey.per_bin(v, name) for name, v in vars(biases or ShearBiases()).items()]
