"""`cosmosis-sbi infer` on stores of a linear model, whose posteriors are known exactly."""

import shutil
from dataclasses import replace

import getdist
import numpy as np
import pytest
from scipy import stats

from sbi_sampler.report.chain_file import read_chain_file
from sbi_sampler.report.chain_samples import read_samples
from sbi_sampler.runs.folder import claim
from sbi_sampler.simulation.records import Batch, Outcome, Request
from sbi_sampler.simulation.store import Store
from tests.toys.toy import Toy
from tests.toys.toy_module import RESPONSE, SIGMA

DATA = np.array([0.2, -0.1, 0.1, 0.25])
NEW = np.array([0.3, 0.0, 0.2, 0.2])
ALL = [0, 1, 2, 3]
OLD, CHAIN = "output/chain.txt", "output/chain_infer_1.txt"
STORE = "output/chain.sbi/store"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    toy = Toy.create(tmp_path_factory.mktemp("infer") / "my project")
    toy.call("sbi.simulations=70", "pipeline.extra_output=toy/total likelihoods/toy_like")
    return toy


@pytest.fixture
def toy(original, tmp_path, monkeypatch):
    toy = original.copy(tmp_path / "moved")
    monkeypatch.chdir(toy.folder)
    np.savetxt("new.txt", NEW)
    return toy


@pytest.fixture
def infer(toy, command):
    def run(*options, expected=0):
        before = files(toy.folder)
        status, out, err = command("infer", OLD, "--samples", 1500, "--no-report", *options)
        assert (status, err) == (expected, "")
        assert before.items() <= files(toy.folder).items()
        return out.splitlines(), read_chain_file(toy.folder / CHAIN)

    return run


def is_constraint(line):
    return "+/-" in line and not line.startswith("sbi: ln Z = ")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rewrite_store(toy, change=lambda theta, outcome: outcome, **manifest):
    store = toy.store()
    store.manifest |= manifest
    for batch in store.batches.values():
        for request in batch.requests:
            store.outcomes[request.index] = change(request.theta, store.outcomes[request.index])
    shutil.rmtree(toy.store_folder)
    store.save(toy.store_folder)


def parameters(chain):
    return np.column_stack([chain.columns["toy--a"], chain.columns["toy--b"]])


def log_likelihood(theta, data, points):
    return -np.sum((theta @ RESPONSE.T - data)[:, points] ** 2, axis=1) / SIGMA**2 / 2


def assert_exact(chain, data, points=ALL, weight=lambda a, b: 1, tolerance=0.12):
    axis = np.linspace(-1, 1, 800)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    weights = np.exp(log_likelihood(grid, data, points)) * weight(*grid.T)
    mean = np.average(grid, axis=0, weights=weights)
    width = np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))
    assert np.abs((parameters(chain).mean(axis=0) - mean) / width).max() < tolerance
    np.testing.assert_allclose(parameters(chain).std(axis=0), width, rtol=tolerance)


def test_a_new_observation_gives_a_run_that_every_reader_takes(toy, infer, command):
    rewrite_store(toy, truth={"toy--a": 0.2})
    lines, chain = infer("--observation", "new.txt")
    assert_exact(chain, NEW)
    assert lines[-1] == f"sbi: {chain.metadata['verdict']}"
    assert lines[-1].startswith("sbi: Converged after 70 simulations. Checks passed: ")
    assert list(chain.columns) == list(read_chain_file(toy.chain).columns)
    assert not any(key.startswith("truth") for key in chain.metadata)
    exact = log_likelihood(parameters(chain), NEW, ALL)
    np.testing.assert_allclose(chain.columns["likelihoods--toy_like"], exact, atol=0.05)
    np.testing.assert_allclose(chain.columns["prior"], np.log(1 / 4))

    samples = getdist.loadMCSamples("output/chain_infer_1.sbi/getdist", no_cache=True)
    assert samples.mean("a") == pytest.approx(chain.columns["toy--a"].mean())
    assert command("plot", OLD, CHAIN, "--params", "a")[0] == 0
    result = toy.launch(["cosmosis-postprocess", CHAIN, "-o", "plots", "--no-plots"]).wait()
    assert result.status == 0, result.log
    assert "toy--a" in (toy.folder / "plots/means.txt").read_text()


def test_a_cut_keeps_the_truth_and_recomputes_the_likelihood_column(toy, infer):
    rewrite_store(toy, truth={"toy--a": 0.2})
    _, chain = infer("--drop", 1)
    assert_exact(chain, DATA, [0, 2, 3])
    assert (chain.metadata["truth:toy--a"], chain.metadata["infer:points"]) == ("0.2", "0 2-3")
    exact = log_likelihood(parameters(chain), DATA, [0, 2, 3])
    np.testing.assert_allclose(chain.columns["likelihoods--toy_like"], exact, atol=0.05)


def test_ways_of_giving_one_cut_and_observation_agree(infer, command):
    np.save("mask.npy", np.array([True, False, True, True]))
    np.savez("mock.npz", data=NEW[[0, 2, 3]])
    _, chain = infer("--mask", "mask.npy", "--observation", "mock.npz")
    assert_exact(chain, NEW, [0, 2, 3])
    command(
        "infer",
        STORE,
        "--no-report",
        "--samples",
        1500,
        "--keep",
        "0,2-3",
        "--observation",
        "new.txt",
    )
    np.testing.assert_array_equal(np.loadtxt("output/chain_infer_2.txt"), np.loadtxt(CHAIN))


def test_a_narrower_prior(toy, infer):
    _, chain = infer("--limit", "toy/a", 0.2, 1, "--gaussian", "TOY--b", "-5e-2", 0.05)
    assert_exact(chain, DATA, weight=lambda a, b: (a > 0.2) * stats.norm(-0.05, 0.05).pdf(b))
    assert read_samples(toy.folder / CHAIN).ranges == {"toy--a": (0.2, 1), "toy--b": (-1, 1)}
    exact = stats.norm(-0.05, 0.05).logpdf(chain.columns["toy--b"]) - np.log(0.8)
    np.testing.assert_allclose(chain.columns["prior"], exact)


def test_it_says_when_the_store_does_not_cover_the_posterior(infer):
    np.savetxt("far.txt", RESPONSE @ [-0.8, 0.8])
    lines, chain = infer("--observation", "far.txt", expected=3)
    assert "do not cover this posterior" in lines[-1]
    assert chain.metadata["converged"] == "False"


def test_other_terms_stay_and_a_normalised_column_goes_with_a_cut(toy, infer):
    def change(theta, outcome):
        term = stats.norm(0.1, 0.1).logpdf(theta[0])
        return replace(
            outcome, other_terms=term, mismatch=5.5, derived=np.add(outcome.derived, [0, 5.5])
        )

    rewrite_store(toy, change)
    lines, chain = infer("--keep", "0-2")
    assert_exact(chain, DATA, [0, 1, 2], lambda a, b: stats.norm(0.1, 0.1).pdf(a))
    assert "likelihoods--toy_like" not in chain.columns
    assert any("left out: likelihoods--toy_like" in line for line in lines)


def test_a_mismatch_that_varies_allows_only_a_new_prior(toy, infer, command):
    rewrite_store(toy, lambda theta, outcome: replace(outcome, mismatch=10 * theta[0]))
    for options in (["--drop", 0], ["--observation", "new.txt"]):
        status, _, err = command("infer", OLD, *options)
        assert status == 1
        assert "likelihood of toy is not a Gaussian" in err
    _, chain = infer("--limit", "toy/b", -0.1, 1)
    assert_exact(chain, DATA, weight=lambda a, b: (b > -0.1) * np.exp(10 * a))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        (["sbi.method=paper", "sbi.simulations=150"], 0.12),
        (["toy.noisy=T", "sbi.noise_draws=1", "sbi.simulations=1200"], 0.3),
    ],
)
def test_stores_of_noisy_draws(toy, infer, options, tolerance):
    shutil.rmtree("output")
    toy.call("sbi.stage=simulate", "sbi.mode=batch", *options)
    _, chain = infer("--observation", "new.txt", "--drop", 1, "--no-blind")
    assert_exact(chain, NEW, [0, 2, 3], tolerance=tolerance)


def test_a_blind_run_stays_blind(toy, infer):
    rewrite_store(toy, truth={"toy--a": 0.2})
    extra = "pipeline.extra_output=toy/total likelihoods/toy_like"
    toy.call("sbi.simulations=70", extra, "sbi.blind=T")
    lines, chain = infer()
    assert not any(is_constraint(line) or "finished chain" in line for line in lines)
    assert "truth:toy--a" not in chain.metadata
    assert read_samples(toy.folder / CHAIN).is_blind


def test_a_live_run_is_read_as_far_as_it_goes_and_taken_as_blind(toy, infer):
    for path in (
        toy.chain,
        *toy.store_folder.parent.glob("*.txt"),
        toy.store_folder.with_name("result.npz"),
    ):
        path.unlink()
    store = toy.store()
    store.add_batch(Batch(99, "design", [Request(store.next_index, np.zeros(2), 0)]))
    store.close()
    with (toy.store_folder / "simulations.journal").open("ab") as journal:
        journal.write(b"SBIR\x40")
    with claim(toy.store_folder.parent):
        lines, chain = infer()
    assert_exact(chain, DATA)
    assert any("1 planned simulations have not finished" in line for line in lines)
    assert not any(map(is_constraint, lines))


def test_shared_seeds_and_lost_simulations_are_left_out():
    store = Store.create(None, {}, {})
    requests = [Request(index, np.array([index]), 0) for index in range(5)]
    store.add_batch(Batch(0, "matched derivatives 1", requests[:1]))
    store.add_batch(Batch(0, "design", requests[1:]))
    outcomes = [Outcome(), Outcome(), Outcome(failure="model"), Outcome(failure="node", lost=True)]
    for index, outcome in enumerate(outcomes):
        store.add_outcome(index, outcome)
    assert store.attempts()[0].tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"-o {OLD}", "never overwritten"),
        ("-o new", "new.txt exists"),
        ("-o output/chain.sbi/new.txt", "inside the old run"),
        ("-o new.fits", "text chain"),
        ("-o new.txt/chain.txt", "Cannot write"),
        ("--observation absent.txt", "Cannot read absent.txt"),
        ("--observation short.npy --drop 0", "has 2 points; the store has 4, and 3 after"),
        ("--observation table.npy", "2 x 2 table"),
        ("--observation other.npz", "no array named data"),
        ("--observation objects.npz", "real numbers"),
        ("--mask new.txt", "only 0 and 1"),
        ("--mask short.npy", "has 2 values"),
        ("--keep 1-4", "stored points 0-3"),
        ("--keep 0:2", "such as 12 or 0-8"),
        ("--keep 1 --drop 1", "no data points"),
        ("--limit toy/a -2 0", "wider prior"),
        ("--limit toy/a 0.5 0", "not below"),
        ("--limit toy/a 0 nan", "two numbers"),
        ("--limit toy/aa 0 1", "Did you mean `toy/a`"),
        ("--limit toy/a 0 1 --limit toy/a 0 0.5", "twice"),
        ("--gaussian toy/a 0 0", "sigma above 0"),
        ("--seed -1", "`seed` must be"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(toy, command, options, message):
    np.save("short.npy", np.ones(2))
    np.save("table.npy", np.eye(2))
    np.savez("other.npz", vector=NEW)
    np.savez("objects.npz", data=NEW.astype(object))
    before = files(toy.folder)
    status, _, err = command("infer", OLD, *options.split())
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
    assert files(toy.folder) == before


def test_a_wider_gaussian_is_refused(toy, command):
    gaussian = {"family": "truncnorm", "arguments": [-5, 5, 0, 0.2]}
    rewrite_store(toy, prior=toy.store().manifest["prior"] | {"toy--a": gaussian})
    assert "wider than the stored" in command("infer", OLD, "--gaussian", "toy/a", 0, 0.3)[2]


def test_a_covariance_that_varies_is_refused_even_with_no_mismatch(toy, command):
    agreement = toy.store().manifest["agreements"][0]
    rewrite_store(toy, agreements=[agreement | {"covariance_varies": True}])
    assert "toy is not a Gaussian with a fixed" in command("infer", OLD, "--drop", 0)[2]
