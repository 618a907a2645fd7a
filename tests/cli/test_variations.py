import re

import numpy as np
import pytest
from matplotlib.image import imread

from sbi_sampler.combine.variations.shifts import variations
from sbi_sampler.combine.variations.whiskers import whisker_plot
from sbi_sampler.report.chain_samples import read_samples

S8, OMEGA_M = "cosmological_parameters--s_8", "cosmological_parameters--omega_m"
SIGNS = np.tile([-1.0, 1.0], 50)


@pytest.fixture
def three(write_chain):
    """S8 is 0.8 +/- 0.02, then 0.81 +/- 0.04, and then 0.784 +/- 0.012 through its weights."""

    def write(**metadata):
        fiducial = {S8: 0.8 + 0.02 * SIGNS, OMEGA_M: 0.3 + 0.05 * SIGNS}
        weighted = fiducial | {"weight": 5 - 4 * SIGNS}
        return [
            write_chain(fiducial, metadata, name="fiducial.txt"),
            write_chain({S8: 0.81 + 0.04 * SIGNS}, metadata, name="fixed.txt"),
            write_chain(weighted, metadata, name="weighted.txt"),
        ]

    return write


def test_the_table_as_text_and_as_latex(command, three, tmp_path):
    _, *others = three()
    status, out, _ = command("variations", tmp_path / "fiducial.sbi", *others)
    assert status == 0
    assert [re.split(r"\s\s+", line.strip()) for line in out.splitlines()[:4]] == [
        ["s_8", "shift", "omega_m", "shift"],
        ["fiducial", "0.800 +/- 0.020", "0.300 +/- 0.050"],
        ["fixed", "0.810 +/- 0.040", "+0.50", "-", "-"],
        ["weighted", "0.784 +/- 0.012", "-0.80", "0.260 +/- 0.030", "-0.80"],
    ]
    latex = (tmp_path / "fiducial_variations.tex").read_text()
    assert r"{fixed} & $0.810 \pm 0.040$ & $+0.50$ & -- & -- \\" in latex
    assert imread(out.splitlines()[-1]).std() > 0


def test_labels_stay_text(command, three, tmp_path):
    labels = r"5% & $\bad{_x", "[1] a--b|c", "\N{GREEK SMALL LETTER XI}\n> 4"
    status, out, _ = command("variations", *three(), "--labels", *labels, "-o", tmp_path / "v.svg")
    assert status == 0 and labels[0] in out
    lines = (tmp_path / "v.tex").read_text().splitlines()
    assert [line.split(" & ")[0] for line in lines if line.startswith("{")] == [
        r"{5\% \& \${\textbackslash}bad\{\_x}",
        r"{[1] a{-}{-}b\textbar{}c}",
        r"{\ensuremath{\xi} \ensuremath{>} 4}",
    ]


def test_whiskers_are_weighted_central_intervals(write_chain):
    x = np.linspace(0, 1, 4001)
    paths = [
        write_chain({S8: x}, name="flat.txt"),
        write_chain({S8: x, "weight": x}, name="rising.txt"),
    ]
    table = variations([read_samples(path, burn=0) for path in paths], ["flat", "rising"], [S8])
    (axes,) = whisker_plot(table).axes
    ends = np.array([lines.get_segments() for lines in axes.collections])[..., 0]
    levels = np.array([[0.025, 0.975], [0.1587, 0.8413]])
    np.testing.assert_allclose(ends, [levels, np.sqrt(levels)], atol=1e-3)
    assert [line.get_xdata()[0] for line in axes.lines] == pytest.approx([0.5, 0.5, 2 / 3], 1e-3)


def test_blind_chains_give_only_shifts_and_widths(command, three, tmp_path):
    paths = three(blind=True)
    _, out, _ = command("variations", *paths, "--params", "s_8")
    for text in (out.split("Blind")[0], (tmp_path / "fiducial_variations.tex").read_text()):
        assert re.findall(r"[-+]?\d\.\d+", text) == ["1.00", "2.00", "+0.50", "0.60", "-0.80"]
    table = variations(list(map(read_samples, paths)), "abc", [S8])
    assert whisker_plot(table).axes[0].dataLim.intervalx == pytest.approx([-1.5, 2.5])


def test_a_chain_that_failed_its_checks_is_marked(command, three, write_chain, tmp_path):
    failed = write_chain({S8: SIGNS}, {"trusted": False}, name="failed.txt")
    status, out, _ = command("variations", three()[0], failed)
    assert status == 3 and f"NOT TRUSTED: {failed}" in out
    for text in (out, (tmp_path / "fiducial_variations.tex").read_text()):
        assert text.count("(not trusted)") == text.count("failed (not trusted)") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "2 to 100 in all"),
        (["blind.txt"], "blind.txt is blind"),
        (["fixed.txt", "--params", "omega_m"], "fixed.txt varies none of"),
        (["fixed.txt", "--params", "s8"], "Did you mean `s_8`"),
        (["fixed.txt", "--labels", "a", "\N{SNOWMAN}"], "LaTeX lacks"),
        (["fixed.txt", "-o", "paper.pdf"], "paper.tex was not written by this command"),
    ],
)
def test_bad_input_writes_nothing(
    command, three, write_chain, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    three()
    write_chain({S8: SIGNS}, {"blind": True}, name="blind.txt")
    (tmp_path / "paper.tex").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = command("variations", "fiducial.txt", *arguments)
    assert status == 1 and message in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
