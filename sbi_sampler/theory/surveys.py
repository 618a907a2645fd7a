"""Survey inputs by name: `kids1000` for the release, `kids_like` for the mock, or a path."""

from pathlib import Path

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.covariance import checked_covariance
from sbi_sampler.core.storage.matrix_file import read_matrix
from sbi_sampler.theory import kids_like_survey, kids_release
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution
from sbi_sampler.theory.twopoint_file import read_measurement, read_redshift_distribution
from sbi_sampler.theory.twopoint_layout import Measurement

KIDS_1000 = "kids1000"
KIDS_LIKE = "kids_like"


def load_redshift_distribution(survey: str, sample: str) -> RedshiftDistribution:
    """Load the redshift distributions of a survey's tomographic bins.

    Parameters
    ----------
    survey
        ``"kids1000"``, ``"kids_like"``, or the path of a two-point FITS file.
    sample
        The name of the sample in that file, such as ``"source"``. The mock has only one.

    Returns
    -------
    RedshiftDistribution
        With `n` of shape (n_bins, n_z), per unit redshift.
    """
    if survey == KIDS_LIKE:
        return kids_like_survey.redshift_distribution()
    return read_redshift_distribution(_path(survey, kids_release.XIPM), sample)


def load_shift_covariance(survey: str) -> Array:
    """Load the covariance of the shifts in the bins' redshifts.

    Parameters
    ----------
    survey
        ``"kids1000"``, ``"kids_like"``, or the path of a file that holds the matrix.

    Returns
    -------
    Array
        Of shape (n_bins, n_bins), in redshift squared.
    """
    if survey == KIDS_LIKE:
        return kids_like_survey.shift_covariance()
    path = _path(survey, kids_release.SHIFT_COVARIANCE)
    return checked_covariance(np.atleast_2d(read_matrix(path)), str(path))


def load_measurement(survey: str) -> Measurement:
    """Load a survey's xi+ and xi-.

    Parameters
    ----------
    survey
        ``"kids1000"``, ``"kids_like"``, or the path of a two-point FITS file.

    Returns
    -------
    Measurement
        The layout of its n points, with angles in arcminutes, their covariance of shape (n, n),
        and their dimensionless values of shape (n,). The mock has no values, and costs one run
        of CAMB.
    """
    if survey == KIDS_LIKE:
        return kids_like_survey.measurement()
    return read_measurement(_path(survey, kids_release.XIPM))


def _path(survey: str, release_file: kids_release.ReleaseFile) -> Path:
    if survey == KIDS_1000:
        return kids_release.release_path(release_file)
    return Path(survey).expanduser()
