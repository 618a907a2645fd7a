"""`verify` reweights draws to the exact likelihood, and never trains on them."""

import numpy as np
import pytest
from getdist import loadMCSamples

from sbi_sampler import SbiError, infer
from sbi_sampler.checks.reweighting import Reweighted
from sbi_sampler.inference import rounds
from tests.toys.toy import EXACT_MEAN, RECHECKS

PRIOR = {"a": (-5, 5), "b": (-5, 5)}


def test_weights_undo_a_known_error():
    samples = np.random.default_rng(0).standard_normal((20_000, 1))
    exact, learned = (-((samples[:, 0] - centre) ** 2) / 2 for centre in (0.5, 0))
    found = Reweighted(samples, samples[:, :0], exact + 2, learned, 1.0, 0.0)
    assert found.weights @ samples[:, 0] == pytest.approx(0.5, abs=0.03)
    assert found.effective_size / len(samples) == pytest.approx(np.exp(-0.25), abs=0.02)
    assert found.log_z == pytest.approx(3, abs=3 * found.log_z_error)
    assert found.log_z_error == pytest.approx(np.sqrt(np.expm1(0.25) / len(samples)), rel=0.1)
    assert found.check(["a"], 0.7).passed is False


def test_a_model_that_has_gone_wrong_is_not_trusted(monkeypatch):
    shift, conclude = np.zeros(2), rounds.conclude

    def then_the_truth_moves(*arguments):
        shift[0] = 0.5
        return conclude(*arguments)

    monkeypatch.setattr(rounds, "conclude", then_the_truth_moves)
    posterior = infer(PRIOR, lambda t, _: t - shift, [0, 0], covariance=np.eye(2), verify=1000)
    assert [check.name for check in posterior.diagnostics.failed] == ["verify"]
    assert not posterior.model.origin.is_trusted
    exact = posterior.verified
    assert exact.weights @ exact.samples == pytest.approx([0.5, 0], abs=0.12)
    assert exact.log_z == pytest.approx(-np.log(100), abs=0.06)


def test_a_finished_run_is_verified_once_and_its_chain_stays(finished):
    rows, folder = finished.rows(), finished.store_folder.parent
    for calls in (200 + RECHECKS, 200 + 2 * RECHECKS):
        assert "fit, exact, verify." in finished.call("sbi.verify=200").last_line
        assert len(finished.calls()) == calls
    assert np.array_equal(finished.rows(), rows)
    assert "#simulations=40" in finished.chain.read_text()
    assert "#verified_log_z=" in finished.chain.read_text()
    exact = loadMCSamples(str(folder / "verified"))
    assert exact.numrows == 200 and exact.weights == pytest.approx(1, abs=0.01)
    assert exact.getMeans()[:2] == pytest.approx(EXACT_MEAN, abs=0.02)

    finished.call("sbi.simulations=60")
    assert len(finished.store().simulations()) == 59  # the start values were run twice
    assert not list(folder.glob("verified.*"))


def test_the_stages_take_turns_for_it(finished):
    assert "30 more simulations" in finished.call("sbi.verify=30", "sbi.stage=train").last_line
    finished.call("sbi.verify=30", "sbi.stage=simulate")
    assert finished.call("sbi.verify=30", "sbi.stage=train").last_line.endswith("verify.")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no exact likelihood"),
        ({"covariance": np.eye(2), "parameters": "a"}, "gives up information"),
        ({"covariance": np.eye(2), "samples": 100}, "from 20 to `samples`"),
    ],
)
def test_it_is_refused_where_it_cannot_work(options, cause):
    with pytest.raises(SbiError, match=cause):
        infer(PRIOR, lambda t, rng: t + rng.standard_normal(2), [0, 0], verify=200, **options)
