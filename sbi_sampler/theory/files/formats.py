"""Telling a survey file's format. SACC and 2pt files may both be FITS, under any name."""

from pathlib import Path

from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.twopoint_file import has_keyword

_FITS_START, _HDF5_START = b"SIMPLE", b"\x89HDF\r\n"
_SACC_SUFFIXES = {".sacc", ".hdf5"}
_BINARY_SUFFIXES = {*_SACC_SUFFIXES, ".fits", ".gz", ".bz2", ".zip"}


def is_text(path: Path) -> bool:
    is_binary = _start(path) in (_FITS_START, _HDF5_START)
    return not (is_binary or path.suffix.lower() in _BINARY_SUFFIXES)


def is_sacc(path: Path) -> bool:
    is_hdf5 = _start(path) == _HDF5_START
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return is_hdf5 or suffix in _SACC_SUFFIXES or has_keyword(path, "SACCTYPE")


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(len(_FITS_START))
    except FileNotFoundError:
        raise SbiError(f"The file {path} does not exist.") from None
    except OSError as error:
        raise SbiError(f"Cannot read {path}: {error.strerror}.") from None
