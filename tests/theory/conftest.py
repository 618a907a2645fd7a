import numpy as np
import pytest
from astropy.io import fits
from cosmosis.runtime import Inifile, LikelihoodPipeline

THEORY_MODULES = "camb source_nz nz_shifts shear_cl xipm twopoint_vector"


def _sections(dotted):
    return {tuple(key.split(".")): value for key, value in dotted.items()}


@pytest.fixture
def build(repo, monkeypatch):
    """A shipped pipeline's theory modules, edited by {"section.name": text, or None to delete}."""
    monkeypatch.chdir(repo)

    def build(name, options=None, values=None):
        edits = _sections({"pipeline.modules": THEORY_MODULES, **(options or {})})
        ini = Inifile(f"pipelines/{name}.ini", override=edits)
        values_ini = Inifile(ini["pipeline", "values"])
        for (section, key), value in _sections(values or {}).items():
            if value is None:
                values_ini.remove_option(section, key)
            else:
                values_ini.read_dict({section: {key: value}})
        return LikelihoodPipeline(ini, values=values_ini)

    return build


@pytest.fixture
def run(build):
    """The datablock at an edited pipeline's starting point, or None if a module fails."""

    def run(*args, **kwargs):
        pipeline = build(*args, **kwargs)
        return pipeline.run_parameters(pipeline.start_vector())

    return run


@pytest.fixture
def kids(shared, monkeypatch):
    monkeypatch.setenv("KIDS_DATA_DIR", str(shared / "kids1000"))
    return shared / "kids1000"


@pytest.fixture
def delta_chi2():
    def delta_chi2(block, expected):
        difference = block["data_vector", "xipm_theory"] - expected
        return difference @ np.linalg.solve(block["data_vector", "xipm_covariance"], difference)

    return delta_chi2


@pytest.fixture
def two_bin_file(tmp_path):
    """Writes a 2pt file whose covariance starts with another probe, then has xi- before xi+."""

    def write(edit=lambda file: None):
        edges = np.geomspace(1, 100, 5) / 60
        tables = []
        for name, code, first in (("xim", "G-R", 13), ("xip", "G+R", 1)):
            angles = {"ANG": np.sqrt(edges[1:] * edges[:-1])}
            angles |= {"ANGLEMIN": edges[:-1], "ANGLEMAX": edges[1:]}
            columns = [
                fits.Column("BIN1", "K", array=np.repeat([1, 1, 2], 4)),
                fits.Column("BIN2", "K", array=np.repeat([1, 2, 2], 4)),
                fits.Column("VALUE", "D", array=first + np.arange(12.0)),
                *(fits.Column(n, "D", "deg", array=np.tile(a, 3)) for n, a in angles.items()),
            ]
            tables.append(fits.BinTableHDU.from_columns(columns, name=name))
            tables[-1].header.update(QUANT1=code, QUANT2=code)
        covariance = fits.ImageHDU(np.diag(np.arange(1.0, 28)), name="COVMAT")
        covariance.header.update(NAME_0="wtheta", NAME_1="xim", NAME_2="xip")
        covariance.header.update(STRT_0=0, STRT_1=3, STRT_2=15)
        z = np.arange(0.01, 2, 0.02)
        nz = {"Z_MID": z, "BIN1": z**2 * np.exp(-8 * z), "BIN2": z**6 * np.exp(-9 * z)}
        columns = [fits.Column(name, "D", array=values) for name, values in nz.items()]
        sources = fits.BinTableHDU.from_columns(columns, name="nz_source")
        file = fits.HDUList([fits.PrimaryHDU(), covariance, *tables, sources])
        edit(file)
        file.writeto(tmp_path / "two_bins.fits", overwrite=True)
        return tmp_path / "two_bins.fits"

    return write
