import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from sbi_sampler import __version__
from tests.toys.toy import ALL_PASSED, EXACT_MEAN


def python(*arguments, **options):
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.fixture(scope="module")
def site_packages(repo, tmp_path_factory):
    """The unpacked wheel of an sdist, in a path with a space."""
    folder = tmp_path_factory.mktemp("wheel")
    anywhere = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info")

    def leftovers(parent, names):
        return {*anywhere(parent, names), *["build", "dist", "output"] * (parent == str(repo))}

    shutil.copytree(str(repo), folder / "source", ignore=leftovers)
    python("-m", "build", "--no-isolation", "--outdir", folder, folder / "source")
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site packages")
    return folder / "site packages"


def test_the_wheel_holds_one_package_with_the_shipped_folders(site_packages, repo):
    assert {path.name for path in site_packages.iterdir()} == {
        "sbi_sampler",
        f"cosmosis_sbi-{__version__}.dist-info",
    }
    for name in ("modules", "pipelines", "ini"):
        assert files_in(site_packages / "sbi_sampler" / "bundled" / name) == files_in(repo / name)
    for source in (repo / "sbi_sampler").rglob("*.py"):
        assert (site_packages / source.relative_to(repo)).is_file()
    templates = "sbi_sampler/report/templates"
    assert files_in(site_packages / templates) == files_in(repo / templates) != set()


def test_a_folder_written_from_the_wheel_runs_as_it_is(site_packages, tmp_path):
    project = tmp_path / "my analysis"
    project.mkdir()
    options = {"cwd": project, "env": os.environ | {"PYTHONPATH": str(site_packages)}}
    modules = python("-m", "sbi_sampler.cli", "path", "modules", **options)
    assert modules.startswith(str(site_packages))
    python("-m", "sbi_sampler.cli", "init", project, **options)

    cosmosis = "from cosmosis.main import main; raise SystemExit(main())"
    out = python("-c", cosmosis, "pipelines/demo.ini", "-p", "runtime.sampler=test", **options)
    assert "Likelihood =" in out
    assert (project / "output" / "demo_compression.npz").exists()


def test_the_wheel_samples_and_reports_through_the_plug_in_that_it_writes(site_packages, toy):
    wheel = {"PYTHONPATH": str(site_packages)}
    python("-m", "sbi_sampler.cli", "init", toy.folder, cwd=toy.folder, env=os.environ | wheel)
    plugin = "modules/sbi_plugin.py"
    with (toy.folder / plugin).open("a") as file:
        file.write("print('registered by', register.__code__.co_filename)\n")
    result = toy.run("sbi.report=T", SBI_SAMPLER=plugin, **wheel)
    assert f"registered by {site_packages}" in result.log
    assert result.last_line == f"sbi: Converged after 40 simulations. {ALL_PASSED}"
    assert toy.rows()[:, :2].mean(axis=0) == pytest.approx(EXACT_MEAN, abs=0.015)
    assert ALL_PASSED in (toy.folder / "output/chain.sbi/report.html").read_text()


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}
