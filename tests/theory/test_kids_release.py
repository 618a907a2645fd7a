import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory import kids_release

CONTENT = b"the release"
FILE = kids_release.ReleaseFile("nofz", "a.asc", hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The one file of a release on a loopback server, with an empty cache."""
    path = tmp_path / "server" / "nofz" / FILE.name
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(kids_release, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(kids_release, "FILES", (FILE,))
        monkeypatch.setattr(kids_release.pooch, "os_cache", lambda name: tmp_path / "cache" / name)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("KIDS_DATA_DIR", raising=False)
        yield path
        server.shutdown()


@pytest.fixture
def named_folder(tmp_path, monkeypatch):
    folder = tmp_path / "my data"
    folder.mkdir()
    monkeypatch.setenv("KIDS_DATA_DIR", str(folder))
    yield folder
    folder.chmod(0o755)


def test_downloads_once_and_mends_the_cache(served):
    (path,) = kids_release.download_release()
    assert path == kids_release.release_path(FILE) == kids_release.data_folder() / FILE.name
    path.write_bytes(b"damaged")
    kids_release.download_release()
    served.unlink()
    assert kids_release.download_release()[0].read_bytes() == CONTENT


def test_downloads_into_a_named_folder(served, named_folder):
    assert kids_release.download_release() == [named_folder / FILE.name]


def test_bad_downloads_leave_nothing_behind(served, named_folder):
    served.write_bytes(b"a proxy's log-in page")
    with pytest.raises(SbiError, match="wrong checksum"):
        kids_release.download_release()
    served.unlink()
    with pytest.raises(SbiError, match="HTTP 404"):
        kids_release.download_release()
    assert not list(named_folder.iterdir())


def test_a_users_edited_file_is_never_overwritten(served, named_folder):
    (named_folder / FILE.name).write_bytes(b"edited")
    with pytest.raises(SbiError, match="differs from the KiDS-1000 release"):
        kids_release.download_release()
    assert (named_folder / FILE.name).read_bytes() == b"edited"


def test_a_read_only_folder_is_left_alone(served, named_folder):
    named_folder.chmod(0o555)
    with pytest.raises(SbiError, match="read-only"):
        kids_release.download_release()
    assert not list(named_folder.iterdir())


def test_checksums_are_those_of_the_release(kids, monkeypatch):
    monkeypatch.setattr(kids_release, "_download", lambda file: pytest.fail("no need to download"))
    assert [path.parent for path in kids_release.download_release()] == [kids] * 4
