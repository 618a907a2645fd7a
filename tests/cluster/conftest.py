import pytest

from tests.cluster.toy import Toy


@pytest.fixture
def toy(tmp_path):
    return Toy.create(tmp_path / "my project")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A finished serial run, to compare with. It must not be changed."""
    toy = Toy.create(tmp_path_factory.mktemp("unbroken") / "my project")
    toy.run()
    return toy


@pytest.fixture
def finished(unbroken, tmp_path):
    """That run, moved to another folder."""
    return unbroken.copy(tmp_path / "moved")
