import os
import re

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import signal, stats

from sbi_sampler.cli.main import main
from sbi_sampler.report.chain_samples import read_samples
from sbi_sampler.report.constraints import constraints_table
from sbi_sampler.report.corner import corner_plot
from sbi_sampler.report.labels import latex_labels

S8, OMEGA_M = "cosmological_parameters--s_8", "cosmological_parameters--omega_m"


def test_prints_weighted_constraints_and_then_the_path(command, write_chain, columns, tmp_path):
    is_high = columns[S8.upper()] > 0.8
    extra = {"derived--failed": np.full(1000, np.nan), "weight": is_high * 1.0}
    ours = write_chain(columns | extra, {f"truth:{S8}": 0.8, "converged": False})
    emcee = write_chain(columns, {"sampler": "emcee"}, name="emcee.txt")
    status, out, _ = command("plot", ours, emcee, "--labels", "ours", r"_$\bad{ 5%$")

    assert status == 0
    means = list(map(float, re.findall(r"s_8 += +(\S+) .* truth 0.8 ", out)))
    s8 = columns[S8.upper()]
    assert means == pytest.approx([s8[is_high].mean(), s8.mean()], abs=1e-4)
    assert "NaN or never change: derived--failed" in out
    assert "burn-in" not in out and "NOT TRUSTED" not in out
    assert "chain.txt is from a run that did not converge" in out
    assert out.splitlines()[-1] == str(tmp_path / "chain_corner.png")
    assert imread(tmp_path / "chain_corner.png").std() > 0


def test_says_which_chains_are_not_trusted(command, write_chain, columns):
    failed = write_chain(columns, {"trusted": False}, name="failed.txt")
    strained = write_chain(columns | {"support--kids_strain": np.tile([0.5] * 19 + [2], 50)})
    _, out, _ = command("plot", strained, failed, "--params", "s_8")
    assert f"NOT TRUSTED: {failed} failed its checks" in out
    assert re.search("NOT TRUSTED: 5% of .* beyond the support of likelihood kids", out)


def test_drawing_a_blind_chain_says_nothing(write_chain, columns, monkeypatch, capfd):
    def talkative(*arguments):
        for descriptor in (1, 2):
            os.write(descriptor, b"a mean of 0.8")
        return corner_plot(*arguments)

    monkeypatch.setattr("sbi_sampler.report.corner.corner_plot", talkative)
    monkeypatch.setattr("sbi_sampler.cli.commands.plot.log_to_console", lambda: None)
    assert main(["plot", str(write_chain(columns, {"blind": True})), "--params", "s_8"]) == 0
    said = "".join(capfd.readouterr())
    assert "Blind" in said and "0.8" not in said


def test_one_parameter_as_a_pdf(command, write_chain, columns, tmp_path):
    picture = tmp_path / "new folder" / "s8.pdf"
    _, out, _ = command("plot", write_chain(columns), "--params", "S_8", "-o", picture)
    assert "omega_m" not in out
    assert picture.read_bytes().startswith(b"%PDF")


def test_panels_have_labels_prior_edges_and_the_truth(write_chain, columns):
    chain = read_samples(write_chain(columns))
    figure = corner_plot([chain], [S8, OMEGA_M], ["ours"], {S8: 0.81, OMEGA_M: 0.3})
    (panel,) = (axes for axes in figure.axes if axes.get_ylabel() == r"$\Omega_m$")
    assert panel.get_xlabel() == "$S_8$"
    assert panel.get_ylim() == pytest.approx((0.2, 0.5))
    assert [line.get_xydata().tolist() for line in panel.lines] == [
        [[0.81, 0], [0.81, 1]],
        [[0, 0.3], [1, 0.3]],
    ]


def test_a_blind_chain_hides_every_value(command, write_chain, columns):
    blind = write_chain(columns, {"blind": True}, name="blind.txt")
    status, out, _ = command("plot", blind)
    assert status == 0
    assert not re.search(r"\d", "".join(out.splitlines()[:-1]))

    figure = corner_plot([read_samples(blind)], [S8, OMEGA_M], ["blind"], {S8: 0.8})
    for axes in figure.axes:
        assert len(axes.get_xticks()) == len(axes.get_yticks()) == 0
        assert not any(0.8 in line.get_xydata() for line in axes.lines)

    status, out, err = command("plot", write_chain(columns), blind)
    assert (status, out) == (1, "")
    assert "blind.txt is blind" in err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--params", "s8"], "Did you mean `s_8`"),
        (["--params", "a"], "halo--a or alignment--a"),
        (["--labels", "one", "two"], "one label per chain"),
        (["--burn", "-1"], "--burn"),
        (["--burn", "1000"], "fewer than two samples"),
        (["--burn", "990"], "under 20 effective samples"),
        (["-o", "chain.txt"], ".png"),
    ],
)
def test_bad_options_give_one_line(command, write_chain, columns, options, cause):
    path = write_chain(columns | dict.fromkeys(["halo--a", "alignment--a"], columns["post"]))
    status, _, err = command("plot", path, *options)
    assert status == 1
    assert cause in err
    assert err.count("\n") == 1


def test_labels_tell_columns_of_one_name_apart():
    assert latex_labels(["x--a", "y--a", "y--b$c", "nofz_shifts--uncorr_bias_2"]) == [
        r"\mathrm{x\_a}",
        r"\mathrm{y\_a}",
        r"\mathrm{b\_c}",
        r"\delta_{z,2}",
    ]


def test_the_table_resolves_a_narrow_posterior():
    (line,) = constraints_table(["theta"], np.array([[1.04062], [1.04122]]))
    assert line.split() == ["theta", "=", "1.04092", "+/-", "0.0003"]


def differences(command, *arguments):
    _, out, _ = command("plot", *arguments)
    found = re.findall(r"shift (\S+) \+/- (\S+) sigma, width x (\S+)", out)
    return np.array(found, float), float(re.search(r"C2ST = (\S+)", out)[1])


def test_a_nested_chain_is_compared_by_its_weights(command, write_chain):
    rng = np.random.default_rng(1)
    exact, wide = rng.normal(size=1500), 3 * rng.normal(size=4000)
    wide = wide[np.argsort(-abs(wide - 1))]  # climbing, as nested sampling does
    log_weight = wide**2 / 18 - (wide - 1) ** 2 / 2
    nested = write_chain(
        {"a--b": wide, "log_weight": log_weight}, {"sampler": "nautilus"}, name="n.txt"
    )
    ((shift, error, width),), score = differences(command, write_chain({"a--b": exact}), nested)
    assert (shift, width) == pytest.approx((1, 1), abs=0.1)
    assert error == pytest.approx(0.035, abs=0.01)
    assert score == pytest.approx(stats.norm.cdf(0.5), abs=0.03)


def test_walkers_are_compared_after_burn_in_and_by_what_they_are_worth(command, write_chain):
    rng, names = np.random.default_rng(2), ("a--b", "a--c")
    steps = signal.lfilter([0.6], [1, -0.8], rng.normal(size=(250, 8, 2)), axis=0)  # 9 steps a draw
    steps[:50] += 5
    walked = dict(zip(names, steps.reshape(-1, 2).T, strict=True))
    emcee = write_chain(walked, {"sampler": "emcee", "walkers": 8}, name="emcee.txt")
    exact = write_chain({name: rng.normal(size=1600) for name in names})
    found, score = differences(command, exact, emcee, "--burn", 0.2)
    assert found[:, 1] == pytest.approx([np.sqrt(10 / 1600)] * 2, abs=0.02)
    assert (abs(found[:, 0]) < 3 * found[:, 1]).all()
    assert score == pytest.approx(0.5, abs=0.05)
