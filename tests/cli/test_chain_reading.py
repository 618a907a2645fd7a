import numpy as np
import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.report.chain_samples import read_samples

S8, OMEGA_M = "cosmological_parameters--s_8", "cosmological_parameters--omega_m"


def test_reads_samples_ranges_and_truth(write_chain, columns):
    chain = read_samples(write_chain(columns, {f"truth:{S8}": 0.81, f"truth:{OMEGA_M}": np.nan}))
    assert list(chain.columns) == [S8, OMEGA_M]
    np.testing.assert_array_equal(chain.columns[S8], columns[S8.upper()])
    assert chain.ranges == {S8: (0.1, 1.3), OMEGA_M: (0.2, 0.5)}
    assert chain.truth == {S8: 0.81}
    assert not chain.is_blind


@pytest.mark.parametrize("burn", [0.25, 250])
def test_burn_in_is_dropped_only_from_chains_without_weights(write_chain, columns, burn):
    emcee = read_samples(write_chain(columns, {"sampler": "emcee", "walkers": 10}), burn)
    assert sorted(emcee.columns[OMEGA_M]) == sorted(columns[OMEGA_M][250:])
    np.testing.assert_array_equal(emcee.columns[OMEGA_M][:75], columns[OMEGA_M][250::10])
    assert len(read_samples(write_chain(columns | {"weight": np.ones(1000)}), burn).weights) == 1000


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ({"weight": [1, 2, 0]}, [1, 2]),
        ({"log_weight": [-900, -900 + np.log(2), -np.inf]}, [1, 2]),
        ({"old_weight": [1, 3, 1], "log_weight": np.log([1, 2, 4])}, [1, 6, 4]),
        ({"post": [0, 0, -np.inf]}, [1, 1]),
    ],
)
def test_weights(write_chain, weights, expected):
    chain = read_samples(write_chain({S8: [0.7, 0.8, 0.9], **weights}))
    np.testing.assert_allclose(chain.weights / chain.weights[0], expected)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("log_weight prior old_post log_weight prior", np.exp(2 + 5)),
        ("old_log_weight old_post old_log_weight old_post log_weight", np.exp(2 + 4 + 6)),
        ("old_weight old_post old_log_weight old_post log_weight", 3 * np.exp(4 + 6)),
    ],
)
def test_every_weight_of_an_importance_sampled_chain_counts(tmp_path, header, expected):
    first = "1" if header.startswith("old_weight") else "0"
    second = "3" if header.startswith("old_weight") else "2"
    (path := tmp_path / "c.txt").write_text(
        f"#a--b {header}\n0 {first} 0 0 0 0\n1 {second} 3 4 5 6\n"
    )
    weights = read_samples(path).weights
    assert weights[1] / weights[0] == pytest.approx(expected)


def test_a_column_that_is_only_copied_is_read_once(tmp_path):
    (path := tmp_path / "c.txt").write_text("#a--b weight a--b weight\n1 1 1 1\n2 3 2 3\n")
    assert list(read_samples(path).weights) == [1, 3]


@pytest.mark.parametrize("start", ["afar", "in a ball", "one straggler"])
def test_the_burn_in_is_found(write_chain, start):
    steps = np.random.default_rng(0).normal(size=(400, 16))
    fading = np.exp(-np.arange(400) / 15)[:, None]
    steps = {
        "afar": steps + 50 * fading,
        "in a ball": steps * (1 - fading**0.5),
        "one straggler": steps + 100 * fading * (np.arange(16) == 3),
    }[start].ravel()
    chain = read_samples(write_chain({S8: steps}, {"sampler": "emcee", "walkers": 16}))
    assert (chain.columns[S8].mean(), chain.columns[S8].std()) == pytest.approx((0, 1), abs=0.04)
    assert 3200 <= len(chain.weights) < 5600 and not chain.doubts


def test_a_chain_that_still_drifts_is_doubted(write_chain):
    (doubt,) = read_samples(write_chain({S8: np.arange(500.0)}, {"sampler": "emcee"})).doubts
    assert "still in its burn-in" in doubt


def test_only_multinests_last_set_of_samples_counts(write_chain):
    columns = {S8: [0.5, 0.6, 0.7, 0.8], "weight": np.ones(4)}
    chain = read_samples(write_chain(columns, {"sampler": "multinest"}, {"nsample": 2}))
    assert list(chain.columns[S8]) == [0.7, 0.8]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", ","),
        lambda text: text.replace("\t", ";").replace("\n", ";;\n"),
        lambda text: text.replace("\t", "   ").removeprefix("#"),
        lambda text: f"# My run, of {S8}=free\n\n{text}\n\n",
        lambda text: text + "0.81\t0.3\t-1.2",
    ],
    ids=["windows", "commas", "padded", "bare header", "title", "killed mid-row"],
)
def test_resaved_chains_read_the_same(write_chain, columns, resave):
    path = write_chain(columns)
    clean = read_samples(path)
    path.write_bytes(resave(path.read_text()).encode())
    resaved = read_samples(path)
    np.testing.assert_array_equal(resaved.table([S8, OMEGA_M]), clean.table([S8, OMEGA_M]))
    assert resaved.ranges == clean.ranges


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1 2\n3 4\n", "not a CosmoSIS text chain"),
        (b"#a--b\tpost\n", "no samples"),
        (b"#a--b\tpost\n1 2\n3\n5 6\n", "line 3: it has 1 values"),
        (b"#a--b\tpost\n1 2\n0,5 4\n", "line 3: '0,5' is not a number"),
        (b"#a--b\tpost\n1 2\n#VALUE! 4\n5 6\n", "line 3: '#VALUE!' is not a number"),
        (b"#a--b\tpost\n1 2\n#a--c\tpost\n3 4\n", "different columns"),
        (b"#a--b\tweight\n1 1\n2 nan\n", "weights that are negative, infinite or NaN"),
        (b"#a--b\tA--B\n1 1\n2 3\n", "columns called a--b that differ"),
        (b"#a--b\tweight\tweight\n1 1 1\n2 3 4\n", "columns called weight that differ"),
        (b"#a--b\tweight\n1 0\n2 0\n", "fewer than two samples"),
        (b"#a--b\tpost\n#sampler=grid\n1 2\n3 4\n", "rows are not samples"),
        ("#a--b\tpost\n1 2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, content, cause):
    path = tmp_path / "chain.txt"
    path.write_bytes(content)
    with pytest.raises(SbiError, match=cause):
        read_samples(path)
