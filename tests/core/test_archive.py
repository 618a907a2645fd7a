import json
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.storage.archive import Archive, unsaved


@dataclass(frozen=True)
class Node:
    value: object
    scratch: np.ndarray = unsaved()


FILE = Archive("test file", 2, {"node": Node})


def copied(value, folder):
    FILE.write(folder / "file.npz", value)
    return FILE.read(folder / "file.npz")


def test_values_come_back_and_shared_objects_stay_shared(tmp_path):
    shared = Node(np.arange(3, dtype=np.float32), np.ones(5))
    plain = (None, True, "é<", 2**62, np.inf, slice(2, 9), {"array": "x", "object": 1})
    first, second, rest = copied(Node((shared, shared, plain)), tmp_path).value
    assert first is second
    assert (first.value.dtype, first.value.tolist(), first.scratch.size) == ("f4", [0, 1, 2], 0)
    assert rest == plain


class Wedge(stats.rv_continuous):
    def _cdf(self, x):
        return -np.expm1(-(x**2))

    def _ppf(self, q):
        return np.sqrt(-np.log1p(-q))


@pytest.mark.parametrize(
    "marginal", [(0, 2), stats.norm(loc=1, scale=3), stats.beta(2, 5), Wedge(a=0, name="norm")()]
)
def test_any_prior_comes_back(tmp_path, marginal):
    prior, normal = Prior({"a": marginal}), np.linspace(-3, 3, 9)[:, None]
    loaded = copied(prior, tmp_path)
    np.testing.assert_allclose(loaded.from_normal(normal), prior.from_normal(normal), atol=1e-4)
    np.testing.assert_allclose(loaded.to_normal(loaded.from_normal(normal)), normal, atol=1e-6)


def test_a_file_cut_anywhere_is_called_damaged(tmp_path):
    FILE.write(path := tmp_path / "file.npz", Node(np.ones(50)))
    content = path.read_bytes()
    for size in range(0, len(content), 37):
        path.write_bytes(content[:size])
        with pytest.raises(SbiError, match="damaged"):
            FILE.read(path)


def test_other_files_and_newer_ones_are_refused_by_name(tmp_path):
    path = tmp_path / "file.npz"
    for archive, message in (
        (Archive("test file", 3, FILE.kinds), "newer release"),
        (Archive("other file", 1, FILE.kinds), "is not a test file"),
        (Archive("test file", 2, {"unlisted": Node}), "damaged"),
    ):
        archive.write(path, Node(1))
        with pytest.raises(SbiError, match=message):
            FILE.read(path)
    with pytest.raises(SbiError, match="does not exist"):
        FILE.read(tmp_path / "absent.npz")


def test_a_pickle_is_never_opened(tmp_path, monkeypatch):
    index = {"format": "test file", "format_version": 1, "objects": [], "root": {"array": "a"}}
    text = np.frombuffer(json.dumps(index).encode(), np.uint8)
    np.savez(tmp_path / "file.npz", index=text, a=np.array([{}], object))
    monkeypatch.setattr(pickle, "load", pytest.fail)
    with pytest.raises(SbiError, match="damaged"):
        FILE.read(tmp_path / "file.npz")
