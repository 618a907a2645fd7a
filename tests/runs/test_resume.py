"""Whatever interrupts a run, the same command gives what an unbroken one does."""

import itertools
import json
import os
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from sbi_sampler.simulation.journal import JournalWriter
from sbi_sampler.simulation.store import ARRAYS, JOURNAL, MANIFEST, Store
from tests.toys.toy import RECHECKS, simulations


def assert_same_run(toy, unbroken):
    assert simulations(toy.store()) == simulations(unbroken.store())
    assert np.array_equal(toy.rows(), unbroken.rows())


def test_kills_lose_only_what_is_in_flight(toy, unbroken):
    for calls, pool in ((6, {}), (16, {"ranks": 3}), (27, {"smp": 2})):
        job = toy.start(**pool, TOY_SLEEP=0.1)
        job.wait_until(lambda calls=calls: len(toy.calls()) >= calls)
        job.kill()
        toy.wait_for_workers_to_end()
    toy.call()
    assert_same_run(toy, unbroken)
    assert len(toy.calls()) <= 40 + 1 + 3 + 2 + 3 * RECHECKS


def test_a_kill_before_any_write_is_harmless(toy, unbroken, tmp_path):
    """The folder is copied before each rename and the first records, as a kill would leave it."""
    moments, appends = [], itertools.count()

    def after_a_copy(function, wanted=lambda: True):
        def wrapped(*arguments):
            if wanted():
                moments.append(toy.copy(tmp_path / str(len(moments))))
            return function(*arguments)

        return wrapped

    toy.chain.parent.mkdir()
    toy.chain.write_text("another sampler's chain")
    with (
        mock.patch.object(Path, "rename", after_a_copy(Path.rename)),
        mock.patch.object(Path, "replace", after_a_copy(Path.replace)),
        mock.patch.object(
            JournalWriter, "append", after_a_copy(JournalWriter.append, lambda: next(appends) < 4)
        ),
    ):
        toy.call()
    assert len(moments) > 10
    for moment in moments:
        moment.call()
        assert_same_run(moment, unbroken)
        kept = moment.chain.with_name("chain.kept-1.txt")
        assert kept.read_text() == "another sampler's chain"


@pytest.mark.parametrize(
    ("kind", "occurrence"),
    [("batch", 0), ("outcome", 0), ("batch", 1), ("outcome", 9), ("batch", 2)],
)
def test_a_truncated_journal_is_made_up_for(finished, unbroken, kind, occurrence):
    journal = finished.store_folder / JOURNAL
    records = list(re.finditer(f'"kind": "{kind}"'.encode(), journal.read_bytes()))
    os.truncate(journal, records[occurrence].end())
    left = len(finished.store().outcomes)
    finished.call()
    assert_same_run(finished, unbroken)
    assert len(finished.calls()) == 40 - left + min(left, RECHECKS)


def test_simulations_outlive_a_damaged_plan(finished, unbroken):
    journal = finished.store_folder / JOURNAL
    content = journal.read_bytes()
    journal.write_bytes(content.replace(b'"batch"', b'"\0\0\0\0\0"'))
    assert "skipped" in finished.call().log
    assert_same_run(finished, unbroken)
    assert len(finished.calls()) == RECHECKS


@pytest.mark.parametrize("name", [MANIFEST, ARRAYS])
def test_damage_to_another_file_is_named(finished, name):
    os.truncate(finished.store_folder / name, 100)
    assert f"{name} is damaged" in finished.call(status=1).last_line
    assert not finished.calls()


def test_a_store_from_a_newer_format_is_refused_untouched(finished, unbroken):
    manifest = finished.store_folder / MANIFEST
    manifest.write_text(json.dumps({"format_version": 2}))
    line = finished.call(status=1).last_line
    assert "has store format 2" in line
    assert "Upgrade" in line
    assert not finished.calls()
    assert manifest.exists()
    assert finished.chain.read_bytes() == unbroken.chain.read_bytes()


@pytest.mark.parametrize(("room", "victim"), [(8_000, JOURNAL), (40_000, "chain")])
def test_a_full_disk_gives_its_cause_and_loses_nothing(toy, unbroken, room, victim):
    limited = (
        f"import os, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); "
        "os.execvp(sys.argv[1], sys.argv[1:])"
    )
    result = toy.attempt(prefix=[sys.executable, "-c", limited])
    assert result.status == 1
    assert result.last_line.startswith("sbi: ERROR: Cannot write to ")
    assert victim in result.last_line
    assert not toy.chain.exists()
    toy.call()
    assert_same_run(toy, unbroken)
    assert len(toy.calls()) <= 41 + RECHECKS


def test_a_larger_budget_extends_a_finished_run(finished, unbroken):
    assert (
        "after 60 simulations" in finished.call("sbi.simulations=60", "runtime.resume=T").last_line
    )
    assert len(finished.calls()) == 20 + RECHECKS
    assert simulations(unbroken.store()).items() <= simulations(finished.store()).items()
    assert not list(finished.chain.parent.glob("*kept*"))


def append_to(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"file": "toy_module.py"}, "the code of module toy"),
        ({"file": "data.txt"}, "[toy] data_file"),
        ({"option": "toy.noisy=F"}, "[toy] noisy"),
        ({"option": "sbi.seed=3"}, "[sbi] seed"),
        ({"value": "toy.offset=0.1"}, "the fixed value of toy--offset"),
        ({"value": "toy.a=-2.0 0.0 1.0"}, "the prior of toy--a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_change_is_named_and_the_old_store_kept(finished, unbroken, change, named):
    if "file" in change:
        append_to(finished.folder / change["file"], "# edited\n")
    options, values = ([change[key]] if key in change else [] for key in ("option", "value"))
    log = finished.call("sbi.stage=simulate", *options, values=values).log
    assert f"as this changed: {named}" in log
    assert len(finished.calls()) == len(finished.store().outcomes)
    kept = Store.open(finished.store_folder.with_name("store.kept-1"))
    assert simulations(kept) == simulations(unbroken.store())


def test_undoing_a_change_goes_back_to_the_old_store(finished, unbroken):
    finished.call("sbi.stage=simulate", values=["toy.offset=0.1"])
    calls = len(finished.calls())
    assert "going back" in finished.call().log
    assert len(finished.calls()) == calls + RECHECKS
    assert_same_run(finished, unbroken)


def test_a_folder_of_inputs_and_a_helper_imported_late_are_watched(toy):
    (toy.folder / "tables").mkdir()
    (toy.folder / "tables/nz.txt").write_text("1")
    (toy.folder / "late_helper.py").write_text("")
    module = toy.folder / "toy_module.py"
    module.write_text(module.read_text().replace("    misbehave(a)\n", "    import late_helper\n"))

    def log():
        with mock.patch("sys.path", [str(toy.folder), *sys.path]):
            result = toy.call("sbi.stage=simulate", "toy.inputs=tables", "toy.outputs=output")
        sys.modules.pop("late_helper", None)
        return result.log

    log()
    assert "resuming" in log()
    append_to(toy.folder / "tables/nz.txt", "2")
    assert "changed: [toy] inputs" in log()
    append_to(toy.folder / "late_helper.py", "# edited\n")
    assert "changed: source file toy/late_helper.py" in log()


def test_a_second_start_is_refused_and_harms_nothing(toy, unbroken):
    (hold := toy.folder / "hold").touch()
    job = toy.start(TOY_FAULT="hold")
    job.wait_until(toy.has_met_its_fault)
    try:
        second = toy.call(status=1, values=["toy.offset=0.1"])
    finally:
        hold.unlink()
        first = job.wait()
    assert "Another run is using" in second.last_line
    assert first.status == 0
    assert_same_run(toy, unbroken)
    assert len(toy.calls()) == 40
