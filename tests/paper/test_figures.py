"""Each command, on a linear pipeline whose posteriors are known."""

import numpy as np
import pytest
from scipy import stats

from sbi_sampler.core.seeds import generator
from sbi_sampler.paper.figures.figure5 import suppressed
from tests.paper.linear_module import COVARIANCE, PRECISION, SLOPES, exact_posterior

RECHECKED = 3  # the stored points that a resumed command runs again
MOCKS = "--grid 2 --batch 60 --rows 2000"


def width_ratios(weights):
    return np.sqrt(np.diag(exact_posterior(weights)[1]) / np.diag(exact_posterior()[1]))


def ratios_in(found, names="abc"):
    return [found[f"toy--{name}"]["width_ratio"] for name in names]


def test_figure_2_runs_emcee_until_it_is_long_enough(linear, capsys):
    options = "--walkers 8 --autocorrelation-times 10 --c2st-in a,total"
    assert linear.status(2, f"{options} --most-steps 100") == 1
    assert "Raise --most-steps" in capsys.readouterr().err
    (chain,) = linear.folder.glob("output/paper/runs/*/emcee-*/chain.txt")
    whole = chain.read_text().split("#mean_acceptance")[0]
    chain.write_text(whole[:-200])  # as if it had been stopped within a step

    numbers = linear.numbers(2, options)
    emcee = numbers["emcee"]
    assert emcee["steps"] - emcee["burn_in"] >= 10 * emcee["autocorrelation_time"] > 100
    assert len(np.loadtxt(chain)) == 8 * emcee["steps"]
    assert [len(test["columns"]) for test in numbers["c2st"]] == [2, 3]
    assert all(test["score"] < 0.56 for test in numbers["c2st"])
    assert ratios_in(numbers["against_emcee"]) == pytest.approx([1, 1, 1], abs=0.15)

    assert linear.status(2, f"--chain {chain} --autocorrelation-times 500") == 1
    assert "of the 500 that are wanted" in capsys.readouterr().err
    assert linear.status(2, f"--chain {chain} -o other -p toy.shift=0.5") == 1
    assert "is from other data" in capsys.readouterr().err


def test_recompression_wins_back_what_the_fiducial_point_loses(project):
    options = f"{MOCKS} -p toy.bend=1.0 toy.sharper=24.0"
    survey = project.numbers(3, options)
    widening = np.divide(survey["width"], survey["width_from_whole_vector"])
    assert len(widening) == 5
    assert survey["worst"] == 1 + np.argmax(widening[1:])  # the first is the fiducial mock
    assert widening[survey["worst"]] > 1.3

    calls = project.calls
    numbers = project.numbers(4, options)
    assert project.calls - calls == 2 * 7 + RECHECKED  # only two sets of derivatives
    assert numbers["truth"]["toy--a"] == survey["truth"]["toy--a"][survey["worst"]]
    before, after, _ = (
        ratios_in(found, "a")[0] for found in numbers["against_compression_at_the_truth"].values()
    )
    assert before - 1 > 3 * abs(after - 1)


def test_figure_5_widens_the_posterior_as_each_covariance_should(linear):
    wishart, damped = linear.numbers(5, "--wishart 22")["against_the_true_covariance"].values()
    drawn = stats.wishart(22, COVARIANCE / 22).rvs(random_state=generator(0, "wishart", 22))
    for found, covariance in ((wishart, drawn), (damped, suppressed(COVARIANCE, 10))):
        expected = width_ratios(SLOPES @ np.linalg.inv(covariance))
        assert ratios_in(found) == pytest.approx(expected, rel=0.07)
    assert max(ratios_in(wishart)) > 1.3


def test_figure_6_follows_both_modes(linear):
    (panel,) = linear.numbers(6, "--infer 3 --sizes 2 --batch 300")["panels"]
    assert panel["batch"]["simulations"] == [14, 300]
    for mode in ("active", "batch"):
        assert panel[mode]["divergence"][-1] < 4 * panel["divergence_by_chance"]


def test_figure_7_reuses_the_run_and_keeps_a_blind_one_blind(linear, monkeypatch):
    from sbi_sampler.paper.figures.drawing import Finding

    *_, latest = linear.numbers(7, "--quantity total --show a")["rounds"]
    assert latest["against_the_last"]["toy--total"]["width_ratio"] == pytest.approx(1, abs=0.1)
    calls, pictures = linear.calls, []
    monkeypatch.setattr(Finding, "write", lambda self, _: pictures.append(self.picture) or [])
    assert linear.status(7, "--show a -p sbi.blind=T") == 0
    assert linear.calls == calls + RECHECKED
    assert not any(len(axes.get_xticks()) for axes in pictures[0].axes)


def test_figure_8_hardening_keeps_the_width_that_truncation_loses(linear):
    truncated, hardened = linear.numbers(8, "--infer a,b")["subsets"]
    expected = width_ratios(SLOPES[:2] @ PRECISION)[:2]
    assert expected.max() > 1.2
    assert ratios_in(truncated["against_all"], "ab") == pytest.approx(expected, rel=0.07)
    assert ratios_in(hardened["against_all"], "ab") == pytest.approx([1, 1], rel=0.07)
    assert all(abs(hardened["against_all"][f"toy--{n}"]["shift"]) < 0.12 for n in "ab")


def test_an_interrupted_command_resumes_and_a_changed_pipeline_starts_afresh(
    project, monkeypatch, capsys
):
    from sbi_sampler.paper.runs import Run

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Run, "_summed_up", interrupt)
        assert project.status(7, "--simulations 40") == 130
    assert project.calls == 40
    assert project.numbers(7, "--simulations 40 --show a")["simulations"] == 40
    assert project.calls == 40 + RECHECKED
    capsys.readouterr()
    for options, left in (("", "done"), ("-p toy.shift=1.0", "36 evaluations"), ("", "done")):
        assert project.status(7, f"--simulations 40 --cost {options}") == 0
        assert f"active run of 40: {left}" in capsys.readouterr().out


def test_the_cost_comes_before_any_work(project, capsys):
    assert project.status(4, "--cost", method="paper") == 0
    said = capsys.readouterr().out
    assert "hypercube of 24,000: 24,000 evaluations" in said
    assert f"in all: about {24_000 + 101 + 3 * 7:,} evaluations" in said
    assert project.calls == 4


@pytest.mark.parametrize(
    ("figure", "options", "cause"),
    [
        (2, "--chain missing.txt", "does not exist"),
        (2, "--chain values.ini", "not a CosmoSIS text chain"),
        (2, "--walkers 4", "at least 6 walkers"),
        (2, "--simulations 9", "too few"),
        (3, "--quantity totl", "Did you mean `total`"),
        (3, "--across a b c", "one or two"),
        (3, "--batch 5", "too small"),
        (5, "--wishart 20", "from 21"),
        (5, "--suppression nan", "above 1"),
        (6, "--infer 4", "3 vary"),
        (6, "--infer 3 2 --simulations 50 60 70", "one for each"),
        (7, "-p toy.noise=1.0", "need a Gaussian likelihood"),
        (8, "--infer total", "not a varied parameter"),
        (8, "--infer 3", "leaves some varied parameter out"),
    ],
)
def test_bad_input_is_refused_before_any_work(project, capsys, figure, options, cause):
    assert project.status(figure, options) == 1
    assert cause in capsys.readouterr().err
    assert project.calls <= 4
