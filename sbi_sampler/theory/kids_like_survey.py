"""A smooth mock survey, built from KiDS-1000's summary figures. It needs no files."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.theory.alignments import Alignments
from sbi_sampler.theory.correlation_functions import ARCMIN
from sbi_sampler.theory.gaussian_covariance import gaussian_covariance
from sbi_sampler.theory.limber import MULTIPOLES, shear_spectra
from sbi_sampler.theory.matter_power import CambSettings, Cosmology, HaloModel, matter_power
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution, normalised
from sbi_sampler.theory.twopoint_layout import Layout, Measurement, with_logarithmic_bins

AREA = 866.9  # deg^2
GALAXY_DENSITY = np.array([0.553, 1.060, 1.663, 1.129, 1.176])  # per arcmin^2
ELLIPTICITY_DISPERSION = np.array([0.270, 0.258, 0.273, 0.254, 0.270])  # per component
MEAN_REDSHIFT = np.array([0.257, 0.403, 0.564, 0.792, 0.984])
REDSHIFT_SPREAD = np.array([0.16, 0.16, 0.20, 0.16, 0.25])
SHIFT_ERROR = np.array([0.0106, 0.0113, 0.0118, 0.0087, 0.0097])
ANGULAR_BINS = (0.5, 300.0, 9)  # lowest and highest edge in arcminutes, and how many

# The covariance is fixed, at the fiducial point of Lin et al. (2023).
_COSMOLOGY = Cosmology(ombh2=0.0224, omch2=0.120, h0=0.674, n_s=0.965, amplitude=0.811)
_ALIGNMENTS = Alignments(a=0.974)


def redshift_distribution() -> RedshiftDistribution:
    """A gamma distribution in each bin, with KiDS-1000's mean and standard deviation."""
    z = np.linspace(0, 3, 301)
    shape = (MEAN_REDSHIFT / REDSHIFT_SPREAD)[:, None] ** 2
    return normalised(z, z ** (shape - 1) * np.exp(-shape * z / MEAN_REDSHIFT[:, None]))


def shift_covariance() -> Array:
    return np.diag(SHIFT_ERROR**2)


def measurement() -> Measurement:
    """The 270 points and their Gaussian covariance, with no data. It costs one CAMB run."""
    low, high, count = ANGULAR_BINS
    edges = np.geomspace(low, high, count + 1)
    i, j = np.triu_indices(len(MEAN_REDSHIFT))
    statistic, pair, angle = np.indices((2, len(i), count)).reshape(3, -1)
    layout = Layout(statistic, i[pair], j[pair], np.sqrt(edges[:-1] * edges[1:])[angle])
    noise = ELLIPTICITY_DISPERSION**2 * ARCMIN**2 / GALAXY_DENSITY
    area = AREA * (60 * ARCMIN) ** 2
    covariance = gaussian_covariance(MULTIPOLES, _fiducial_spectra(), noise, area, edges)
    return Measurement(with_logarithmic_bins(layout, *ANGULAR_BINS), covariance, None)


def _fiducial_spectra() -> Array:
    matter = matter_power(_COSMOLOGY, HaloModel(), CambSettings())
    return shear_spectra(
        MULTIPOLES,
        redshift_distribution(),
        matter.distances.z,
        matter.distances.comoving * _COSMOLOGY.h0,
        matter.linear,
        matter.nonlinear,
        matter.derived["omega_m"],
        _ALIGNMENTS,
    )
