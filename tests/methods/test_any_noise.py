"""Long vectors with noise of many kinds, against exact posteriors."""

import numpy as np
import pytest

from sbi_sampler import SbiError, infer, load
from sbi_sampler.methods import nle_simulated
from sbi_sampler.simulation.store import Store
from tests.toys.black_boxes import BLACK_BOXES, decay
from tests.toys.toy_project import Project


def information(posterior):
    return next(check for check in posterior.diagnostics.checks if check.name == "information")


@pytest.mark.parametrize(
    "name",
    ["counts over decades", "outliers", pytest.param("mixed heavy tails", marks=pytest.mark.long)],
)
def test_a_run_stops_by_itself_at_the_exact_posterior(name, distance, width_error, tmp_path):
    box = BLACK_BOXES[name]
    posterior = infer(box.prior, box.simulate, box.data, samples=3000)
    assert posterior.trusted and posterior.simulations < 4000 and information(posterior).passed
    assert distance(posterior.samples, box.exact) < 0.13
    assert width_error(posterior.samples, box.exact) < 0.15
    posterior.model.save(tmp_path / "model.npz")
    again = load(tmp_path / "model.npz").log_likelihood(posterior.samples)
    assert again == pytest.approx(posterior.log_likelihood)


def test_linear_scores_of_outliers_are_caught_and_their_width_is_given():
    box = BLACK_BOXES["outliers"]
    posterior = infer(box.prior, box.simulate, box.data, method="linear", simulations=1500)
    assert posterior.samples.std(axis=0)[0] > 2 * box.exact.std(axis=0)[0]
    assert information(posterior).passed is False and "% too wide" in posterior.verdict


def test_linear_scores_of_gaussian_noise_lose_nothing(monkeypatch):
    monkeypatch.setattr(nle_simulated, "LONGEST_WHOLE", 0)
    box = BLACK_BOXES["outliers"]

    def simulate(theta, rng):
        return decay(*theta) + 0.05 * rng.standard_normal(len(box.data))

    data = simulate(box.truth, np.random.default_rng(0))
    assert information(infer(box.prior, simulate, data, simulations=1500, samples=500)).passed


@pytest.fixture(scope="module")
def cheap_runs(tmp_path_factory):
    """A folder with a run whose simulator ignores its parameters."""
    box, folder = BLACK_BOXES["correlated lognormal"], tmp_path_factory.mktemp("cheap")
    options = {"samples": 200, "report": False}
    useless = lambda _, rng: rng.standard_normal(len(box.data))  # noqa: E731
    infer(box.prior, useless, box.data, folder=folder / "useless", simulations=120, **options)
    return folder


@pytest.mark.long
def test_a_cheap_run_saves_simulations_and_a_useless_one_costs_nothing(cheap_runs):
    box = BLACK_BOXES["correlated lognormal"]
    biased = {"folder": cheap_runs / "Biased", "simulations": 4000, "samples": 200, "report": False}
    infer(box.prior, box.approximate, box.data, **biased)

    def error(**options):
        posterior = infer(
            box.prior, box.simulate, box.data, simulations=300, samples=200, **options
        )
        return np.std(posterior.model.log_likelihood(box.exact) - box.log_likelihood(box.exact))

    alone, helped, misled = (
        np.mean([error(seed=seed, **options) for seed in range(2)])
        for options in ({}, *({"cheap_run": cheap_runs / name} for name in ("Biased", "useless")))
    )
    assert helped < 0.7 * alone and misled < 1.3 * alone


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": {"p0": (0, 4), "p1": (1, 8)}}, "only one run varies p2"),
        ({"observation": np.zeros(5)}, "have 48 points"),
        ({"covariance": np.eye(48)}, "is for simulated noise"),
        ({"method": "npe"}, "needs the default"),
        ({"cheap_run": "nowhere"}, "nowhere"),
    ],
)
def test_a_cheap_run_that_cannot_help_is_refused_before_any_simulation(change, message, cheap_runs):
    box = BLACK_BOXES["outliers"]
    arguments = {"prior": box.prior, "observation": box.data, "cheap_run": cheap_runs / "useless"}
    with pytest.raises(SbiError, match=message):
        infer(simulator=lambda *_: pytest.fail("simulated"), **arguments | change)


def test_an_ini_names_a_cheap_run(folder_with_spaces):
    cheap = Project("Theory Gaussian", output={"filename": "Cheap Run.txt"})
    assert cheap.command("cosmosis", "pipeline.ini").returncode == 0
    costly = {"simulations": 120, "stage": "simulate", "cheap_run": "Cheap Run.txt"}
    assert (
        Project("Theory Gaussian Noise", sbi=costly).command("cosmosis", "pipeline.ini").returncode
        == 0
    )
    first = Store.open("out put/chain.sbi/store").batches[0, "design"].requests
    known = Store.open("Cheap Run.sbi/store").simulations().theta
    assert np.mean([request.theta in known for request in first]) > 0.6
