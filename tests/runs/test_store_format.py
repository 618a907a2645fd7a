"""Stores in released formats must open, whole, in every later release."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from sbi_sampler.core.seeds import digest
from sbi_sampler.runs.manifest import describe, stored_problem
from sbi_sampler.simulation.journal import JournalWriter, read_records
from sbi_sampler.simulation.store import ARRAYS, JOURNAL, MANIFEST, Store
from tests.toys.toy import Toy, simulations

FORMAT_1 = Path(__file__).with_name("format_1")


@pytest.mark.parametrize(("run", "size", "draws"), [("line", 24, 0), ("noisy", 80, 2)])
def test_a_format_1_store_opens_whole(run, size, draws):
    store = Store.open(FORMAT_1 / f"{run}.sbi/store")
    assert store.manifest["format_version"] == 1
    assert sorted(store.outcomes) == list(range(size))
    assert {outcome.failure for outcome in store.outcomes.values()} == {
        None,
        "module line raised ValueError: too steep",
    }
    for request in (r for batch in store.batches.values() for r in batch.requests):
        (slope,), outcome = request.theta, store.outcomes[request.index]
        assert (outcome.failure is None) == (slope <= 1.8)
        if outcome.failure is None:
            assert outcome.theory.tolist() == [slope, 2 * slope]
            assert outcome.derived.tolist() == [2 * slope]
            assert np.shape(outcome.draws) == ((draws, 2) if draws else ())

    problem = stored_problem(store)
    assert problem.prior.names == ["line--slope"]
    assert getattr(problem.noise, "count", 0) == draws
    assert (problem.prior.lower.tolist(), problem.prior.upper.tolist()) == ([0], [2])
    assert problem.observation.tolist() == [1, 2]
    assert problem.gaussian.chi2(np.ones(2)) == pytest.approx(40)
    assert "line" in describe(store)[0]


def test_a_format_1_store_is_resumed_and_extended(tmp_path):
    toy = Toy(shutil.copytree(FORMAT_1, tmp_path / "run"))
    assert "resuming from 24 simulations" in toy.call("sbi.simulations=35").log
    old, new = (Store.open(folder / "line.sbi/store") for folder in (FORMAT_1, toy.folder))
    assert simulations(old).items() < simulations(new).items()
    slope = np.loadtxt(toy.folder / "line.txt")[:, 0]
    assert (slope.mean(), slope.std()) == pytest.approx((1.0, 0.1), abs=0.01)


def test_what_is_written_today_is_what_the_manual_says(repo, unbroken):
    manual = (repo / "docs/store.md").read_text()
    files = {path.name for path in unbroken.store_folder.iterdir()}
    assert files == {ARRAYS, JOURNAL, MANIFEST, "learned.npz"}
    assert all(f"`{name}`" in manual for name in files)
    names = set(json.loads((unbroken.store_folder / MANIFEST).read_text()))
    content, outcomes = (unbroken.store_folder / JOURNAL).read_bytes(), 0
    while content:
        magic, text_size, numbers_size, checksum = struct.unpack("<4sIQI", content[:20])
        body, content = (
            content[20:][: text_size + numbers_size],
            content[20 + text_size + numbers_size :],
        )
        assert (magic, zlib.crc32(body)) == (b"SBIR", checksum)
        fields = json.loads(body[:text_size])
        assert 8 * sum(np.prod(shape) for shape in fields["arrays"].values()) == numbers_size
        names |= {*fields, *fields["arrays"]}
        outcomes += fields["kind"] == "outcome"
    assert outcomes == 40
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_additions_by_a_later_release_are_ignored(finished, unbroken):
    journal = finished.store_folder / JOURNAL
    fields, arrays = list(read_records(journal))[-1]
    writer = JournalWriter(journal)
    writer.append({"kind": "weights"}, {"values": np.ones(3)})
    writer.append({**fields, "node": 3}, {**arrays, "gradient": np.ones(2)})
    writer.close()
    assert simulations(finished.store()) == simulations(unbroken.store())


def test_a_journal_cut_at_any_byte_keeps_its_whole_records_and_takes_more(tmp_path):
    def append(number):
        writer = JournalWriter(path)
        writer.append({"number": number, "text": "SBIR"}, {"values": np.full(2, number)})
        writer.close()

    path = tmp_path / JOURNAL
    append(0)
    append(1)
    content = path.read_bytes()
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        append(2)
        numbers = [fields["number"] for fields, _ in read_records(path)]
        assert numbers == [*range(2 * size // len(content)), 2]


def test_digests_do_not_depend_on_how_numpy_prints():
    assert digest({"a": np.float64(0.1), "b": np.arange(2)}) == digest({"a": 0.1, "b": [0, 1]})
    assert digest(np.array([1.0])) != digest(np.array([1.0 + 1e-12]))
