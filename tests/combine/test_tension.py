"""Tension between Gaussians, whose statistics are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from sbi_sampler import SbiError, infer, tension
from sbi_sampler.cli.main import main
from sbi_sampler.combine.independence import require_independent
from sbi_sampler.combine.joint_prior import joint_prior
from sbi_sampler.core.priors import Prior
from sbi_sampler.runs.named_run import named_runs

WIDE, COSMOLOGY = (-5, 5), "cosmological_parameters/"
FIRST, SECOND = np.array([0.11, 0.22, 0.33, -1.0]), np.array([2.0, -0.45, 1.31, 0.4])
COVARIANCES = 0.09 * (0.5 * np.eye(4) + 0.5), np.diag([0.04, 0.04, 0.16, 0.09])


def measured(prior, observation, covariance):
    return infer(prior, lambda theta, rng: theta, observation, covariance=covariance, samples=500)


@pytest.fixture(scope="module")
def first():
    return measured(dict.fromkeys(("s/x", "s/y", "u", "n/shift"), WIDE), FIRST, COVARIANCES[0])


def with_observation(run, observation):
    return replace(
        run.model, origin=replace(run.model.origin, observation=np.array(observation), store_id="")
    )


def test_against_analytic_gaussians(first):
    """Shared parameters come in another order and spelling, and one in a narrower range."""
    prior = {"n/shift": WIDE, "S--y": (-3, 4), "s/x": WIDE, "v": stats.norm(0, 1)}
    result = tension(first, measured(prior, SECOND, COVARIANCES[1]), separate="n/*", shared="s/*")

    gap, covariance = FIRST[:2] - SECOND[[2, 1]], COVARIANCES[0][:2, :2] + np.diag([0.16, 0.04])
    chi2 = gap @ np.linalg.solve(covariance, gap)
    p = stats.chi2.sf(chi2, 2)
    exact = {
        "log_r": (stats.multivariate_normal(cov=covariance).logpdf(gap) + np.log(10 * 7), 0.03),
        "log_s": (1 - chi2 / 2, 0.15),
        "dimensionality": (2, 0.5),
        "p": (p, p / 2),
        "sigma": (np.sqrt(2) * special.erfcinv(p), 0.15),
    }
    for name, (value, largest_error) in exact.items():
        figure = getattr(result, name)
        assert abs(figure.value - value) < 3 * figure.error < 3 * largest_error, name
    assert result.trusted and result.unsupported == [0, 0]
    assert result.names == ["s--x", "s--y", "u", "n--shift.1", "n--shift.2", "v"]
    assert result.samples[:, 4].mean() == pytest.approx(2.0, abs=0.03)
    assert "overlap of their priors of s--y" in str(result)


def test_a_posterior_that_leans_on_its_prior_and_one_with_no_support(monkeypatch, capsys):
    """The first data lie past the end of the prior, so their dimensionality is no count."""
    rng = np.random.default_rng(0)
    theta = rng.uniform([-0.5, 0], [0.5, 1], (30, 2))
    prior = {"x": WIDE, "y": (0, 1)}
    local = infer(prior, (theta, theta), [0.013, -1.07], covariance=np.diag([0.01, 0.09]))
    other = measured(prior, [2.13, 2.04], np.diag([0.01, 0.09]))
    result = tension(local, other, shared="x y", live_points=200)
    assert result.unsupported[0] > 0.9 and not result.trusted
    assert "NOT TRUSTED: run 1 has no support for" in str(result)
    assert "p and sigma use d = " in str(result) and result.sigma.value > 5

    monkeypatch.setattr("sbi_sampler.combine.tension.tension", lambda *_, **__: result)
    monkeypatch.setattr("sbi_sampler.cosmosis.output.dead_points.may_be_blind", lambda _: False)
    monkeypatch.setattr("sbi_sampler.runs.named_run.named_runs", list)
    assert main(["tension", "one", "other"]) == 3
    assert "joint posterior:" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("marginals", "separate", "cause"),
    [
        ({"w": WIDE}, (), "share no parameter"),
        ({"u": WIDE}, ("u",), "share no parameter"),
        ({"u": stats.norm(0, 2)}, (), "priors of u differ in shape"),
        ({"u": (6, 7)}, (), "priors of u do not overlap"),
        ({"s/x": WIDE}, ("s/z",), "Did you mean `s/x`"),
    ],
)
def test_priors_that_cannot_be_joined(first, marginals, separate, cause):
    other = replace(with_observation(first, [1.0]), prior=Prior(marginals))
    with pytest.raises(SbiError, match=cause):
        tension(first, other, separate=separate, shared=[n for n in marginals if n == "u"])


def test_priors_that_overlap_in_part(first):
    models = (replace(first.model, prior=Prior({"u": ends})) for ends in ((0, 2), (1, 5)))
    joint = joint_prior(*named_runs(list(models)), common=["u"])
    assert (joint.prior.lower, joint.prior.upper, joint.narrowed) == (1, 2, ["u"])


def varying(first, *names):
    return replace(
        first.model, prior=Prior({name.replace("c/", COSMOLOGY): WIDE for name in names})
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("c/s_8", "c/sigma_8"),
        ("c/A_s", "c/S_8_input"),
        ("c/omega_m", "c/omch2"),
        ("c/h0", "c/hubble"),
        ("s8", "c/s_8"),
    ],
)
def test_one_quantity_under_two_names_is_refused(first, one, other):
    runs = named_runs([varying(first, "c/n_s", name) for name in (one, other)])
    with pytest.raises(SbiError, match=r"run 1 varies \S+ where run 2 varies"):
        joint_prior(*runs)
    assert len(joint_prior(*runs, separate=[other.replace("c/", COSMOLOGY)]).prior) == 3


def test_a_parameter_that_the_other_run_derives_is_refused(first, tmp_path):
    runs = named_runs([varying(first, "c/n_s", name) for name in ("gas/mass", "gas/log_mass")])
    assert len(joint_prior(*runs).prior) == 3
    (tmp_path / "getdist.paramnames").write_text("n_s\tn\nlog_mass\tl\nmass*\tm\n")
    vars(runs[1])["manifest"] = {"derived": ["gas--mass"]}
    for deriving in (runs[1], replace(runs[1], folder=tmp_path)):
        with pytest.raises(SbiError, match="run 1 varies gas--mass, which run 2 derives"):
            joint_prior(deriving, runs[0])


def test_nuisance_parameters_of_one_name_are_not_guessed(first):
    runs = named_runs([varying(first, "c/s_8", "ia/a", "nz/bias")] * 2)
    with pytest.raises(SbiError, match=r"Both runs vary ia--a\. .*--shared"):
        joint_prior(*runs, separate=["nz/*"])
    joint = joint_prior(*runs, separate=["nz/*"], common=["ia/a"])
    assert joint.shared == ["cosmological_parameters--s_8", "ia--a"] and len(joint.prior) == 4


def test_the_same_data_twice(first):
    data = np.random.default_rng(0).normal(size=40)
    for one, other in ((data, data), (data, data[5:9]), (data.round(4), data.round(4)[::2])):
        with pytest.raises(SbiError, match=f"the same data: {len(other)} observed values"):
            tension(with_observation(first, one), with_observation(first, other))
    counts = [with_observation(first, values) for values in ([3.0, 0.5, 7.0], [7.0, 3.0])]
    assert require_independent(*named_runs(counts)) == []


@pytest.mark.parametrize("run", [3, "", "nowhere.txt"])
def test_what_is_not_a_run(first, run):
    with pytest.raises(SbiError, match=r"A run is a chain|has no trained model"):
        tension(first, run)
