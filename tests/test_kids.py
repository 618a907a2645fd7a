"""The main job, through the stock `cosmosis` command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

COSMOSIS = [sys.executable, str(Path(sys.executable).with_name("cosmosis"))]


def run(folder, *arguments, statuses=(0,), **environment):
    command = [*COSMOSIS, *map(str, arguments)]
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode in statuses, result.stdout + result.stderr
    return result.stdout + result.stderr


def columns(chain):
    names = chain.read_text().partition("\n")[0].lstrip("#").lower().split()
    return dict(zip([name.split("--")[-1] for name in names], np.loadtxt(chain).T, strict=True))


@pytest.fixture
def project(repo, tmp_path):
    for name in ("modules", "pipelines", "ini", "sbi_sampler"):
        (tmp_path / name).symlink_to(repo / name)
    return tmp_path


@pytest.mark.parametrize(
    ("case", "options", "most"),
    [
        ("real_data", ["sbi.simulations=400"], 0.54),
        ("far_mock", [], 0.54),
        pytest.param(
            "noisy_mock",
            ["sbi.simulations=2000", "sbi.noise_draws=1"],
            0.55,
            marks=pytest.mark.long,
        ),
    ],
)
def test_the_stand_in_against_its_exact_posterior(case, options, most, shared, project):
    standin, chain = shared / "standin", project / "output" / "gaussian.txt"
    exact = standin / "cases" / f"{case}.npz"
    swap = ["runtime.sampler=sbi", "runtime.import_samplers=sbi_sampler/cosmosis/plugin.py"]
    swap.append("sbi.report=F")
    arguments = [standin / "gaussian.ini", "-p", *swap, f"standin.case={exact}", *options]
    environment = {"STANDIN": str(standin), "PYTHONDONTWRITEBYTECODE": "1"}
    run(project, *arguments, statuses=(0, 3), **environment)
    scorer = [sys.executable, "-B", standin / "score.py", chain, exact]
    score = json.loads(subprocess.check_output(scorer, env=os.environ | {"OMP_NUM_THREADS": "1"}))
    assert score["rows"] == 5000
    assert score["c2st_12d"] <= most
    if "sbi.noise_draws=1" not in options:
        assert abs(score["s8_shift_sigma"]) < 0.1
        assert abs(score["s8_width_ratio"] - 1) < 0.05
    else:  # that budget is for accuracy, and the verdict may want a further round
        run(project, *arguments, "sbi.simulations=auto", **environment)
    header = dict(re.findall(r"^#(\w+)=(.*)", chain.read_text(), re.MULTILINE))
    assert float(header["log_z"]) == pytest.approx(np.load(exact)["log_evidence"], abs=0.2)
    assert header["trusted"] == header["converged"] == "True", header["verdict"]
    found = columns(chain)
    s_8 = found["sigma_8"] * np.sqrt(found["omega_m"] / 0.3)
    assert np.std(found["s_8"] - s_8) < 0.05 * np.std(s_8)


def test_real_kids_data_through_camb(shared, project):
    data = str(shared / "kids1000")
    run(
        project,
        "pipelines/kids1000.ini",
        "--smp",
        2,
        "-p",
        "sbi.simulations=150",
        statuses=(0, 3),
        KIDS_DATA_DIR=data,
    )
    found = columns(project / "output" / "kids1000.txt")
    exact = np.load(shared / "standin" / "cases" / "real_data.npz")["samples"]
    omega_m = (exact[:, 1] + exact[:, 2] + 0.000645) / exact[:, 4] ** 2
    s_8 = exact[:, 0] * np.sqrt(omega_m / 0.3)
    assert abs(found["s_8"].mean() - s_8.mean()) < 0.1 * s_8.std()
    assert found["s_8"].std() == pytest.approx(s_8.std(), rel=0.05)
    assert abs(found["omega_m"].mean() - omega_m.mean()) < 0.15 * omega_m.std()


def test_the_demo_needs_no_files_and_runs_under_emcee(project):
    options = ["runtime.sampler=emcee", "emcee.walkers=26", "emcee.samples=1", "emcee.nsteps=1"]
    log = run(project, "pipelines/demo.ini", "--smp", 2, "-p", *options, KIDS_DATA_DIR="absent")
    assert "mock" in log.lower()
    posterior = columns(project / "output" / "demo.txt")["post"]
    assert len(posterior) == 26
    assert np.isfinite(posterior).all()
