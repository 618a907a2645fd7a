import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from cosmosis.runtime import Inifile, LikelihoodPipeline

from sbi_sampler.cli.main import main
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps import kids_files
from sbi_sampler.theory.kids_release import ReleaseFile


@pytest.fixture
def start(shared, repo, tmp_path, monkeypatch):
    """A shipped pipeline, and its block at the start values."""
    monkeypatch.setenv("KIDS_DATA_DIR", str(shared / "kids1000"))
    monkeypatch.chdir(repo)

    def start(name, values=None):
        ini = Inifile(f"pipelines/{name}.ini", override={("output", "filename"): f"{tmp_path}/a"})
        pipeline = LikelihoodPipeline(ini, override=values)
        return pipeline, pipeline.run_parameters(pipeline.start_vector())

    return start


def test_the_mock_pipeline_has_the_real_footprint(start):
    pipeline, block = start("kids1000_maps_mock")
    geometry = pipeline.modules[4].data.survey.geometry
    assert geometry.coverage.sum() * geometry.pixel_arcmin**2 / 3600 == pytest.approx(777.4, abs=1)
    simulation, data = (block["data_vector", f"maps_{role}"] for role in ("simulation", "data"))
    assert simulation.shape == data.shape == (202,) and np.isfinite([simulation, data]).all()


def test_the_measured_band_powers_fit_the_model(start, shared):
    _, block = start("kids1000_maps", {("cosmological_parameters", "sigma_8"): "0.6 0.73 1"})
    whole = np.loadtxt(shared / "kids1000/maps/covariance_total_SSC_mask_EEEE.txt")
    covariance = whole.reshape(15, 12, 15, 12)[:, 2:10, :, 2:10].reshape(120, 120)
    residual = block["data_vector", "maps_data"] - block["data_vector", "maps_theory"]
    assert 100 < residual @ np.linalg.solve(covariance, residual) < 170


def test_the_checksums_are_those_of_the_files(start, capsys):
    assert main(["data", "--maps"]) == 0
    assert capsys.readouterr().out.count("/maps/") == 3


def test_downloading(tmp_path, monkeypatch):
    (served := tmp_path / "a.txt").write_bytes(b"a log-in page")
    file = ReleaseFile(".", "maps/a.txt", hashlib.sha256(b"tiles").hexdigest())
    monkeypatch.setattr(kids_files, "FILES", (file,))
    monkeypatch.setenv("KIDS_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(SbiError, match="Run `cosmosis-sbi data --maps`"):
        kids_files.kids_tiles()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(kids_files, "HOST", f"http://127.0.0.1:{web.server_port}/")
        with pytest.raises(SbiError, match="wrong checksum"):
            kids_files.download_map_files()
        served.write_bytes(b"tiles")
        (path,) = kids_files.download_map_files()
        web.shutdown()
    assert path.read_bytes() == b"tiles"
    path.write_bytes(b"edited")
    with pytest.raises(SbiError, match="differs"):
        kids_files.download_map_files()
    assert path.read_bytes() == b"edited"
