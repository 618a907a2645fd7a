import numpy as np
import pytest

import sbi_sampler
from sbi_sampler.report import figures
from sbi_sampler.report.page import write_report
from sbi_sampler.report.quoted import quote

NAME = r"<b>$\a_%&^{"


@pytest.mark.parametrize(
    ("numbers", "latex"),
    [
        ((0.021, 0.7594, 0.0241, 0.0208), "$0.759^{+0.024}_{-0.021}$"),
        ((0.0996, -0.001, 0.0996), r"$0.00 \pm 0.10$"),
        ((3.1e-11, 2.1e-9, 3.1e-11), r"$(2.100 \pm 0.031) \times 10^{-9}$"),
        ((420.0, 14321.0, 420.0), r"$14320 \pm 420$"),
        ((2e13, 3.14e14), r"$(3.14) \times 10^{14}$"),
    ],
)
def test_numbers_are_rounded_by_their_width(numbers, latex):
    assert quote(*numbers).latex == latex


def test_one_oddly_named_parameter_from_python_with_a_figure_that_fails(tmp_path, monkeypatch):
    problem = {NAME: (-1, 1)}, lambda theta, rng: np.tile(theta, 3), [0.1, 0.2, 0.3]
    posterior = sbi_sampler.infer(*problem, covariance=0.03 * np.eye(3), samples=10_000)
    with pytest.raises(sbi_sampler.SbiError, match="not a parameter"):
        write_report(posterior, tmp_path / "a.html", truth={"b": 1})
    monkeypatch.setattr(figures, "coverage", lambda *_: 1 / 0)
    text = write_report(posterior, tmp_path / "new" / "a.html", truth={NAME: 0.25}).read_text()
    assert "<b>" not in text and r"&lt;b&gt;$\a_%&amp;^{" in text
    assert r"$\mathrm{\_b\_a\_\_}$ &amp; $0.20" in text
    assert text.count("could not be drawn") == 1
    assert (tmp_path / "new" / "a_figures" / "corner.pdf").exists()
