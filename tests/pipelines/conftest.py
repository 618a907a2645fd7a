import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))
pytest.register_assert_rewrite("toy_project")


@pytest.fixture(autouse=True)
def folder_with_spaces(tmp_path, monkeypatch):
    (folder := tmp_path / "my analysis").mkdir()
    monkeypatch.chdir(folder)
