"""The script runs in a copy of the checkout's layout, with a PATH that holds only mocks."""

import shutil
import subprocess
import sys

import pytest

REAL = f'exec "{sys.executable}" "$@"'


@pytest.fixture
def find(repo, tmp_path):
    def run(mocks, **environment):
        shutil.copytree(repo / "scripts", tmp_path / "scripts")
        shutil.copy(repo / ".python-version", tmp_path)
        (programs := tmp_path / "bin").mkdir()
        for name in ("dirname", "mkdir", "ln"):
            (programs / name).symlink_to(shutil.which(name))
        for name, body in mocks.items():
            (programs / name).write_text(f"#!/bin/sh\n{body}\n")
            (programs / name).chmod(0o755)
        script = [shutil.which("bash"), tmp_path / "scripts" / "find_python.sh"]
        environment |= {"PATH": str(programs), "HOME": str(tmp_path)}
        return subprocess.run(script, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    "mocks",
    [
        {"python3": "exit 1", "python3.14": REAL},
        {"python3.14": "exit 127", "python3": REAL},
        {"micromamba": f'mkdir -p "$4/bin" && ln -s "{sys.executable}" "$4/bin/python"'},
        {"uv": f'[ "$2" = install ] || echo "{sys.executable}"'},
    ],
    ids=["beside another default", "behind a dead shim", "from conda", "from uv"],
)
def test_the_named_python_is_found_or_fetched(find, mocks):
    found = find(mocks).stdout.strip()
    assert subprocess.check_output([found, "-V"], text=True).startswith("Python 3.14.")


def test_otherwise_the_command_is_printed(find):
    run = find({"python3": "exit 1"})
    assert (run.returncode, run.stdout) == (1, "")
    assert run.stderr.endswith("uv python install 3.14\n")


def test_a_chosen_python_of_another_version_is_refused(find):
    run = find({"other": "exit 1", "python3.14": REAL}, PYTHON="other")
    assert run.returncode == 1
    assert "other is not Python 3.14" in run.stderr
