"""Survey inputs by name: `kids1000` for the release, `kids_like` for the mock, or a path."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.covariance import checked_covariance
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.matrix_file import read_matrix
from sbi_sampler.theory import kids_like_survey, kids_release, twopoint_file
from sbi_sampler.theory.files import nz_text
from sbi_sampler.theory.files.formats import is_sacc, is_text
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution
from sbi_sampler.theory.twopoint_layout import Measurement

KIDS_1000 = "kids1000"
KIDS_LIKE = "kids_like"


def load_redshift_distribution(survey: str, sample: str) -> RedshiftDistribution:
    """Load the redshift distributions of a survey's tomographic bins.

    Parameters
    ----------
    survey
        ``"kids1000"``, ``"kids_like"``, the path of a two-point FITS or SACC file, or those of
        one or more text files.
    sample
        The name of the sample in that file, such as ``"source"``. The mock and text have only one.

    Returns
    -------
    RedshiftDistribution
        With `n` of shape (n_bins, n_z), per unit redshift.
    """
    if survey == KIDS_LIKE:
        return kids_like_survey.redshift_distribution()
    path = _path(survey, kids_release.XIPM)
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on text too long to be a name)
        paths = [Path(word).expanduser() for word in survey.split()]
        if len(paths) > 1 and any(map(Path.is_file, paths)):
            return nz_text.read_redshift_distribution(paths)
    if is_text(path):
        return nz_text.read_redshift_distribution([path])
    reader = _sacc_reader() if is_sacc(path) else twopoint_file
    return reader.read_redshift_distribution(path, sample)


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
        ``"kids1000"``, ``"kids_like"``, or the path of a two-point FITS or SACC file.

    Returns
    -------
    Measurement
        The layout of its n points, with angles in arcminutes, their covariance of shape (n, n),
        and their dimensionless values of shape (n,). The mock has no values, and costs one run
        of CAMB.
    """
    if survey == KIDS_LIKE:
        return kids_like_survey.measurement()
    path = _path(survey, kids_release.XIPM)
    if is_sacc(path):
        return _sacc_reader().read_correlations(path)
    return twopoint_file.read_measurement(path)


def load_cosebis(survey: str, extension: str) -> Measurement:
    """The E_n of ``"kids1000"``, of a SACC file, or of `extension` in a two-point FITS file."""
    path = _path(survey, kids_release.COSEBIS)
    if is_sacc(path):
        return _sacc_reader().read_cosebis(path)
    return twopoint_file.read_modes(path, extension)


def load_band_powers(survey: str, extension: str) -> Measurement:
    """The band powers of ``"kids1000"``, or of `extension` in a two-point FITS file."""
    path = _path(survey, kids_release.BAND_POWERS)
    if is_sacc(path):
        raise SbiError(f"{path} is a SACC file. The cl_vector module reads its power spectra.")
    return twopoint_file.read_modes(path, extension)


def load_spectra(survey: str) -> Measurement:
    """The E-mode C(ell) of a SACC file, with their windows."""
    path = Path(survey).expanduser()
    if survey in (KIDS_1000, KIDS_LIKE) or not is_sacc(path):
        raise SbiError(f"{survey} is not a SACC file. For KiDS's band powers, use band_powers.")
    return _sacc_reader().read_spectra(path)


def check_measured_with(survey: str, options: Mapping[str, float]) -> None:
    """These options look like scale cuts, but change only the theory."""
    for name, value in kids_release.MEASURED_WITH.items():
        if survey == KIDS_1000 and options.get(name, value) != value:
            raise SbiError(
                f"KiDS-1000 was measured with {name} = {value:g}. Another value needs data that "
                "were measured with it."
            )


def _sacc_reader() -> ModuleType:
    """Imported only when needed, since it would slow the start of every worker."""
    from sbi_sampler.theory.files import sacc_file

    return sacc_file


def _path(survey: str, release_file: kids_release.ReleaseFile) -> Path:
    if survey == KIDS_1000:
        return kids_release.release_path(release_file)
    if survey == KIDS_LIKE:
        raise SbiError(f"The {KIDS_LIKE} survey has only xi+/-. Give {KIDS_1000} or a file.")
    return Path(survey).expanduser()
