import subprocess
import sys
from pathlib import Path

import pytest

from sbi_sampler.theory import kids_release


def test_help_lists_every_command_module(command, capsys, repo):
    with pytest.raises(SystemExit):
        command("--help")
    listed = capsys.readouterr().out.split()
    for path in (repo / "sbi_sampler" / "cli").glob("*.py"):
        assert (path.stem in listed) or "\ndef add_arguments(" not in path.read_text()
    assert {"data", "init", "path", "plot"} <= set(listed)


def test_path_prints_the_plugin_without_loading_numpy():
    python = [sys.executable, "-X", "importtime", "-m", "sbi_sampler.cli"]
    run = subprocess.run([*python, "path", "sampler"], capture_output=True, text=True, check=True)
    assert "register()" in Path(run.stdout.strip()).read_text()
    assert "numpy" not in run.stderr


def test_init_keeps_edits_and_restores_what_is_missing(command, tmp_path):
    command("init", tmp_path)
    edited, removed = tmp_path / "pipelines" / "demo.ini", tmp_path / "ini" / "samplers.ini"
    edited.write_text("mine")
    removed.unlink()
    status, out, _ = command("init", tmp_path)
    assert status == 0
    assert edited.read_text() == "mine"
    assert out.count("Kept") == 1
    assert str(edited) in out
    assert removed.exists()


def test_init_onto_a_file_gives_one_line(command, tmp_path):
    (tmp_path / "file").touch()
    status, _, err = command("init", tmp_path / "file")
    assert status == 1
    assert err.startswith("cosmosis-sbi: error: Cannot write")


def test_data_verifies_a_folder_that_holds_the_release(command, shared, monkeypatch):
    monkeypatch.setenv("KIDS_DATA_DIR", str(shared / "kids1000"))
    status, out, _ = command("data")
    assert status == 0
    assert out.splitlines() == [str(shared / "kids1000" / file.name) for file in kids_release.FILES]


def test_data_refuses_damaged_files(command, tmp_path, monkeypatch):
    monkeypatch.setenv("KIDS_DATA_DIR", str(tmp_path))
    for file in kids_release.FILES:
        (tmp_path / file.name).write_text("damaged")
    status, _, err = command("data")
    assert status == 1
    assert "wrong checksum" in err
