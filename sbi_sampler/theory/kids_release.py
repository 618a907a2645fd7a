"""Finding and downloading the KiDS-1000 release files (KiDS Consortium, MIT licence)."""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from sbi_sampler.core.errors import SbiError

RELEASE_URL = (
    "https://raw.githubusercontent.com/KiDS-WL/Cat_to_Obs_K1000_P1/"
    "36676da44471979dacb779155d7e6e7212ae1f4f/data/kids/"
)
_CATALOGUE = (
    "KIDS1000_BlindC_with_m_bias_V1.0.0A_ugriZYJHKs_photoz_SG_mask_LF_svn_309c_2Dbins_v2_"
    "goldclasses_Flag_SOM_Fid"
)


@dataclass(frozen=True)
class ReleaseFile:
    remote_folder: str
    name: str
    sha256: str


XIPM = ReleaseFile(
    "fits_iterative_covariance",
    f"xipm_{_CATALOGUE}.fits",
    "466d1d761fedac02e53b5468cdbab20f622c2f04b830085cccdae5b629ebe66c",
)
COSEBIS = ReleaseFile(
    "fits_iterative_covariance",
    f"cosebis_{_CATALOGUE}.fits",
    "a10bfb74664ff484aec4287e2e915d32cf2380a746e55e6bcf869361c80179c9",
)
BAND_POWERS = ReleaseFile(
    "fits_iterative_covariance",
    f"bp_{_CATALOGUE}.fits",
    "e6d60d3b93bcb30a2f850c90651527dcee32a3a2e7f6e4bbe21b18b1cb7ed2b7",
)
SHIFT_COVARIANCE = ReleaseFile(
    "nofz",
    "SOM_cov_multiplied.asc",
    "7a0a36040e065f43131f4a208fbda8f8290868eb9867bd2704a86b00f1cad5f1",
)
FILES = (XIPM, COSEBIS, BAND_POWERS, SHIFT_COVARIANCE)

# How the COSEBIs and band powers were measured, which their files do not say.
MEASURED_WITH = {"theta_min": 0.5, "theta_max": 300.0, "delta_x": 0.5}


def data_folder() -> Path:
    """KIDS_DATA_DIR if it is set, and otherwise a folder in the user's cache."""
    chosen = os.environ.get("KIDS_DATA_DIR")
    return Path(chosen).expanduser() if chosen else pooch.os_cache("cosmosis-sbi") / "kids1000"


def release_path(file: ReleaseFile) -> Path:
    """Where a verified copy of `file` is. It never downloads."""
    path = data_folder() / file.name
    if not path.is_file():
        raise SbiError(
            f"The KiDS-1000 file {file.name} is not in {path.parent}. Run `cosmosis-sbi data`, "
            "or set KIDS_DATA_DIR to a folder that holds it."
        )
    if not _is_intact(file):
        raise SbiError(
            f"{path} differs from the KiDS-1000 release (wrong checksum). Move it away and run "
            "`cosmosis-sbi data`. To use an edited copy, give its path in the pipeline."
        )
    return path


def download_release() -> list[Path]:
    """Download the files that are missing, and verify all of them.

    A damaged file is replaced in our own cache, but never in a folder that the user named.
    """
    own_cache = not os.environ.get("KIDS_DATA_DIR")
    for file in FILES:
        if not (data_folder() / file.name).exists() or (own_cache and not _is_intact(file)):
            _download(file)
    return [release_path(file) for file in FILES]


def _is_intact(file: ReleaseFile) -> bool:
    path = data_folder() / file.name
    try:
        return pooch.file_hash(str(path)) == file.sha256
    except OSError as error:
        raise SbiError(f"Cannot read {path}: {error.strerror}.") from None


def _download(file: ReleaseFile) -> None:
    folder = data_folder()
    url = f"{RELEASE_URL}{file.remote_folder}/{file.name}"
    # The mode is checked too, because root passes every access test.
    if folder.exists() and not (os.access(folder, os.W_OK) and folder.stat().st_mode & 0o222):
        raise SbiError(
            f"{folder} is read-only and has no good copy of {file.name}. Set KIDS_DATA_DIR to a "
            "folder that you can write to."
        )
    try:
        pooch.retrieve(url, known_hash=file.sha256, fname=file.name, path=folder)
    except OSError as error:
        raise SbiError(
            f"Could not download {url} into {folder} ({_reason(error)}). Try again, or fetch it "
            "elsewhere and set KIDS_DATA_DIR to its folder."
        ) from None
    except ValueError:
        raise SbiError(f"The download of {url} has the wrong checksum. Try again.") from None


def _reason(error: OSError) -> str:
    response = getattr(error, "response", None)
    if response is not None:
        return f"HTTP {response.status_code}"
    return error.strerror or type(error).__name__
