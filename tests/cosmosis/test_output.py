"""The chain, its readers, and what it and the store give away."""

import fcntl
import getpass
import io
import logging
import platform
import re
import sys
from unittest import mock

import numpy as np
import pytest
from cosmosis.output import FitsOutput, TextColumnOutput
from cosmosis.postprocessing import run_cosmosis_postprocess

import sbi_sampler
from sbi_sampler.core import progress as progress_module
from sbi_sampler.core.progress import progress
from tests.toys.toy import ALL_PASSED, RECHECKS

FITS = ("output.format=fits", "output.filename=output/chain.fits")


@pytest.fixture(scope="module")
def means(unbroken):
    return unbroken.rows()[:, :3].mean(axis=0)


def postprocessed_means(chain, folder):
    run_cosmosis_postprocess([str(chain)], outdir=str(folder), no_plots=True).save()
    return np.loadtxt(folder / "means.txt", usecols=1)[:3]


def test_cosmosis_postprocess_reports_our_means(unbroken, means, tmp_path):
    assert postprocessed_means(unbroken.chain, tmp_path) == pytest.approx(means, rel=1e-5)


def test_fits_output_holds_the_same_chain(finished, unbroken, means, tmp_path):
    pytest.importorskip("fitsio")
    finished.call(*FITS, "sbi.stage=simulate")  # which ends with no rows to write
    chain = finished.chain.with_suffix(".fits")
    assert not chain.exists()
    finished.call(*FITS)
    _, (rows,), (metadata,), _, (final,) = FitsOutput.load_from_options({"filename": str(chain)})
    assert np.array_equal(rows, unbroken.rows())
    assert (metadata["converged"], final["complete"]) == (True, "1")
    assert postprocessed_means(chain, tmp_path) == pytest.approx(means, rel=1e-5)


def test_getdist_and_anesthetic_report_our_means(finished, means):
    getdist, anesthetic = pytest.importorskip("getdist"), pytest.importorskip("anesthetic")
    root = str(finished.store_folder.with_name("getdist"))
    for option in ("output.blinding-header=F", "output.blinding-header=T"):
        finished.call(option)
        samples = getdist.loadMCSamples(root, no_cache=True)
        assert [samples.mean(name) for name in ("a", "b", "total")] == pytest.approx(means)
        table = anesthetic.read_chains(root)
        assert [table[name].mean() for name in ("a", "b", "total")] == pytest.approx(means)


def test_the_metadata_describe_the_run(unbroken):
    names, _, (metadata,), _, (final,) = TextColumnOutput.load_from_options(
        {"filename": str(unbroken.chain)}
    )
    assert [name.lower() for name in names[2:]] == ["toy--total", "prior", "like", "post", "weight"]
    assert metadata["sbi_id"] == unbroken.store().manifest["id"]
    assert (metadata["simulations"], metadata["seed"], final["evaluations"]) == (40, 0, 40)
    assert metadata["verdict"] == f"Converged after 40 simulations. {ALL_PASSED}"
    assert "None" not in map(str, metadata.values())


@pytest.mark.parametrize("options", [(), FITS], ids=["text", "fits"])
def test_swapping_samplers_destroys_no_chain(toy, options, monkeypatch):
    begin = (
        FitsOutput._begun_sampling
    )  # recent fitsio refuses the Python floats that emcee gives it
    monkeypatch.setattr(FitsOutput, "_begun_sampling", lambda o, row: begin(o, [*np.array(row)]))
    suffix = ".fits" if options and pytest.importorskip("fitsio") else ".txt"
    chain = toy.chain.with_suffix(suffix)
    chain.parent.mkdir()
    theirs = ("runtime.sampler=emcee",)
    written = []
    for sampler in (theirs, (), theirs):
        toy.call(*options, *sampler)
        written.append(chain.read_bytes())
    assert [chain.with_name(f"chain.kept-{n}{suffix}").read_bytes() for n in (1, 2)] == written[:2]


def test_a_spare_outlives_a_sampler_that_has_not_loaded_the_plug_in(finished, unbroken):
    finished.run("runtime.sampler=emcee", "runtime.import_samplers= ")
    assert "#sampler=emcee" in finished.chain.read_text()
    assert finished.store_folder.with_name("chain.txt").read_bytes() == unbroken.chain.read_bytes()


@pytest.mark.parametrize("sampler", ["sbi", "emcee"])
def test_a_chain_that_another_sampler_is_writing_is_left_alone(toy, sampler):
    toy.chain.parent.mkdir()
    with toy.chain.open("w") as live:
        print("rows", file=live, flush=True)
        fcntl.lockf(live, fcntl.LOCK_EX)
        result = toy.attempt(f"runtime.sampler={sampler}")
    assert "Another run is writing" in result.last_line
    assert toy.chain.read_text() == "rows\n"


def test_a_format_that_cannot_be_guarded_is_refused(finished, unbroken):
    assert "format = text" in finished.call("output.format=cosmomc", status=1).last_line
    assert finished.chain.read_bytes() == unbroken.chain.read_bytes()


def test_other_samplers_run_before_and_after_under_mpi(finished, unbroken):
    finished.run("runtime.sampler=maxlike sbi emcee", "maxlike.tolerance=0.1", ranks=2)
    assert np.loadtxt(finished.chain.with_name("chain.sbi.txt")).shape == unbroken.rows().shape
    assert finished.rows()[:8, :2].mean(axis=0) == pytest.approx([0.2, -0.1], abs=0.15)


def test_by_default_the_store_names_no_host_user_or_folder(toy):
    toy.call(TOY_FAULT="raise")
    stored = b"".join(path.read_bytes() for path in toy.store_folder.iterdir())
    stored = stored.replace(b'"root": ', b"")  # a key of every archive, whoever the user is
    assert b"<user>@<host> has no .../table.txt or .../b.txt" in stored
    for private in (platform.node(), getpass.getuser(), toy.folder.name, "scratch"):
        assert not re.search(rf"[ /@\"]{re.escape(private)}[ /@\"]".encode(), stored)


def test_privacy_can_be_turned_off(toy):
    toy.call("output.privacy=F", "sbi.stage=simulate", TOY_FAULT="raise")
    failures = [outcome.failure or "" for outcome in toy.store().outcomes.values()]
    assert any(f"@{platform.node()} has no {toy.folder}/" in failure for failure in failures)


@pytest.mark.parametrize("option", ["sbi.blind=T", "output.blinding-header=T"])
def test_a_blind_log_holds_no_parameter_value(toy, option):
    faults = {"TOY_FAULT": "raise", "TOY_PRINTS": "computing at"}
    if "header" in option:  # resume from a store that holds failures with their numbers
        toy.call("sbi.stage=simulate", TOY_FAULT="raise")
    log = toy.call(option, **faults).log.rpartition("*****\n")[2]
    assert "for a = <number>" in log
    assert "computing at" not in log
    assert "toy--" not in log
    assert not re.search(r"\d\.\d{3}", log)
    if "header" in option:
        for file in (toy.chain, toy.store_folder.with_name("getdist.txt")):
            assert all(line.startswith("#") for line in file.read_text().splitlines()[:250])


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stderr", [Terminal, io.StringIO], ids=["terminal", "Open MPI job"])
def test_progress_is_a_bar_only_on_a_terminal(stderr, caplog, monkeypatch):
    monkeypatch.setattr(progress_module, "_SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(logging.getLogger("sbi_sampler"), "propagate", True)
    caplog.set_level(logging.INFO, "sbi_sampler")
    with mock.patch.multiple(sys, stdout=Terminal(), stderr=stderr()):
        with progress("round 1", 3) as advance:
            advance()
        screen = sys.stdout.getvalue()
    assert ("0/3 [00:00<" in screen) == (stderr is Terminal)
    assert ("1 of 3 simulations, about" in caplog.text) == (stderr is not Terminal)


def test_the_evidence_and_the_saved_model_are_those_of_the_chain(unbroken):
    *_, (final,) = TextColumnOutput.load_from_options({"filename": str(unbroken.chain)})
    model, rows = sbi_sampler.load(unbroken.chain), unbroken.rows()
    np.testing.assert_allclose(model.log_likelihood(rows[:, :2]), rows[:, -3], atol=1e-6)
    axis = np.linspace(-1, 1, 401)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    mean_likelihood = np.exp(model.log_likelihood(grid)).mean()
    assert final["log_z"] == pytest.approx(np.log(mean_likelihood), abs=0.03)
    assert final["log_z"] == pytest.approx(
        final["mean_log_like"] - final["kl_divergence"], abs=1e-3
    )
    assert (final["log_z_of"], 0 < final["log_z_error"] < 0.05) == ("data", True)


def test_another_method_reuses_the_store(finished):
    calls = len(finished.calls())
    assert "resuming from 40 simulations" in finished.call("sbi.method=linear").log
    assert len(finished.calls()) == calls + RECHECKS
    assert sbi_sampler.load(finished.chain).origin.method == "linear"


def test_an_unknown_name_in_parameters_is_refused_before_any_simulation(toy):
    assert "Did you mean `toy--a`" in toy.call("sbi.parameters=toy/aa", status=1).log
    assert toy.calls() == []
