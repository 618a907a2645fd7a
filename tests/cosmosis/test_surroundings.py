"""Blinding, the working folder, the exit status, and options that could be passed over."""

import fcntl
import re
from contextlib import chdir

import numpy as np
import pytest
from cosmosis.runtime import Inifile

from sbi_sampler.api.function import Vectors
from sbi_sampler.cli.main import main
from sbi_sampler.core.errors import UNTRUSTED_STATUS, SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import Settings
from sbi_sampler.cosmosis.options import read_settings
from sbi_sampler.cosmosis.pipeline.covariances import factor_in_inverse
from sbi_sampler.runs.data_changes import with_data
from sbi_sampler.runs.folder import claim
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.records import Outcome

POOLS = pytest.mark.parametrize("pool", [{}, {"smp": 2}, {"ranks": 2}], ids=str)


@POOLS
def test_a_blind_untrusted_run_whose_module_prints_and_moves(toy, pool):
    """All in one, as each job takes seconds to start. The model cannot fit these data."""
    (legacy := toy.folder / "legacy").mkdir()
    options = "output.blind=T", "runtime.sampler=sbi emcee"
    faults = {"TOY_PRINTS": "LEAK", "TOY_MOVES_TO": legacy}
    (toy.folder / "data.txt").write_text("0.9 0.9 -0.9 0.25")
    result = toy.attempt(*options, **pool, **faults)
    assert result.status == UNTRUSTED_STATUS, result.log
    assert "LEAK" not in result.log
    assert "sbi: WARNING: " in result.log and "Running sampler 2/2" in result.log
    assert "#trusted=False" in toy.chain.with_name("chain.sbi.txt").read_text()
    assert len(toy.rows()) == 40
    assert [path.name for path in legacy.iterdir()] == ["calls.log"]


def test_every_command_passes_a_doubt_on(toy, capsys):
    (toy.folder / "data.txt").write_text("0.9 0.9 -0.9 0.25")
    toy.call(status=0)  # as from a script
    with chdir(toy.folder):
        assert main(["infer", "output/chain.txt", "--no-report"]) == UNTRUSTED_STATUS
        capsys.readouterr()
        assert main(["report", "output/chain.txt"]) == 0
    assert "NOT TRUSTED" in capsys.readouterr().out


@pytest.mark.parametrize("command", [["cosmosis"], ["cosmosis-sbi", "check"]], ids=str)
def test_a_blind_crash_gives_its_cause_without_values(toy, command):
    faults = {"TOY_PRINTS": "LEAK", "TOY_FAULT": "raise", "TOY_ABOVE": -2}
    result = toy.launch([*command, "pipeline.ini", "-p", "sbi.blind=T"], **faults).wait()
    assert result.status == 1
    assert result.last_line.endswith("for a = <number>")
    assert not re.search(r"LEAK|a = -?\d", result.log)


@pytest.mark.parametrize("section", ["DEFAULT", "runtime", "output", "pipeline", "Output"])
def test_blind_counts_wherever_it_is(section):
    assert read_settings(Inifile(None, override={(section, "blind"): "T"})).blind
    assert not read_settings(Inifile(None, override={(section, "blind"): "A"})).blind


@pytest.mark.parametrize(
    "option",
    ["SBI.blind=T", "output.blinding_header=T", "runtime.simulations=99", "DEFAULT.seed=3"],
)
def test_a_misplaced_option_is_refused(option):
    section, name, value = re.split("[.=]", option)
    with pytest.raises(SbiError, match=rf"\[{section}\] {name}"):
        read_settings(Inifile(None, override={(section, name): value}))


def test_a_shortcut_is_refused(toy):
    options = "pipeline.modules=toy toy2", "toy2.file=toy_module.py", "toy2.data_file=data.txt"
    assert "[pipeline] shortcut" in toy.call(*options, "pipeline.shortcut=toy2", status=1).last_line


def test_the_header_holds_no_folder_under_privacy(finished):
    for privacy in "FT":
        finished.call(f"toy.data_file={finished.folder}/data.txt", f"output.privacy={privacy}")
        assert (str(finished.folder) in finished.chain.read_text()) == (privacy == "F")


def test_a_file_system_without_locks_still_runs(finished, monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(524, "Unknown error 524")

    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, refuse)
    finished.call()
    with claim(tmp_path), pytest.raises(SbiError, match="Another run"):
        claim(tmp_path)
    claim(tmp_path).close()


def test_a_hartlap_factor_follows_a_cut():
    def hartlap(points, mocks=30):
        return (mocks - points - 2) / (mocks - 1)

    noise, keep = GaussianNoise(np.eye(10) / hartlap(10)), np.arange(10) < 4
    store = Vectors(10, noise, 0).empty_store(Prior({"a": (0, 1)}), np.zeros(10), Settings())
    arguments = stored_problem(store), [Outcome(np.ones(10))], keep, np.zeros(4)
    store.manifest["inverse_factors"] = [factor_in_inverse(np.eye(10), noise.covariance)]
    cut, _ = with_data(store, *arguments)
    np.testing.assert_allclose(cut.gaussian.covariance, np.eye(4) / hartlap(4))
    store.manifest["inverse_factors"] = [0.8123]
    with pytest.raises(SbiError, match="needs a new run"):
        with_data(store, *arguments)
