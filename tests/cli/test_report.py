"""The report of a run with failures, whose posterior is known, and `cosmosis-sbi report`."""

import html
import platform
import re
import shutil

import numpy as np
import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.report import figures, page
from sbi_sampler.runs.folder import claim
from sbi_sampler.runs.recorded_run import recorded_run, saved_target
from tests.report import browser
from tests.toys.toy import EXACT_MEAN, RECHECKS, Toy
from tests.toys.toy_module import RESPONSE, SIGMA

HOSTILE = r"</pre><script>document.title='ran'</script><img src=x> & {{ 7*7 }} $\bad{"
RUN = ("sbi.simulations=70", "sbi.samples=2000")
FAULT = {"TOY_FAULT": "raise", "TOY_ABOVE": 0.6}
FIGURES = {"corner", "rounds", "convergence", "coverage", "fit", "exact", "simulations"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    toy = Toy.create(tmp_path_factory.mktemp("report") / "my project")
    with (toy.folder / "pipeline.ini").open("a") as file:
        file.write(f"[notes]\ntext = {HOSTILE}\nfolder = /scratch/me/x\ntrue_a = 0.2125 17\n")
    return toy, toy.call(*RUN, "sbi.report=T", **FAULT)


@pytest.fixture
def toy(original, tmp_path):
    return original[0].copy(tmp_path / "moved")


@pytest.fixture
def folder(toy):
    return toy.store_folder.parent


def text_of(path):
    markup = re.sub(r"<style>.*</style>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def drawn(path):
    shown = set(re.findall(r'id="figure-(\w+)"', path.read_text()))
    saved = list(path.with_name(f"{path.stem}_figures").glob("*"))
    assert {pdf.stem for pdf in saved} == shown
    assert all(pdf.read_bytes().startswith(b"%PDF") for pdf in saved)
    assert "could not be drawn" not in path.read_text()
    return shown


def joint_quotes(path):
    return np.array(re.findall(r"\$(\S+)\^\{\+(\S+)\}_\{-(\S+)\}\$ \\\\", text_of(path)), float)


def test_a_run_writes_its_report_and_ends_with_its_verdict(original, folder):
    *_, place, verdict = original[1].log.splitlines()
    text = text_of(folder / "report.html")
    assert place == "sbi: report: output/chain.sbi/report.html"
    assert "after 70 simulations" in verdict
    assert verdict.rpartition("sbi: ")[2].removeprefix("WARNING: ") in text
    assert drawn(folder / "report.html") == FIGURES
    assert "there is no validation loss" in text
    assert re.search(r"\d+ .*ValueError: <user>@<host> has no", text)
    assert "/scratch" not in text and str(original[0].folder) not in text
    assert f"@{platform.node()}" not in text

    columns = np.array([[1, 0], [0, 1], [1, 1]])  # a, b and their sum, which is derived
    sigma = SIGMA * np.sqrt(np.diag(columns @ np.linalg.inv(RESPONSE.T @ RESPONSE) @ columns.T))
    exact = np.column_stack([columns @ EXACT_MEAN, sigma, sigma])
    assert joint_quotes(folder / "report.html") == pytest.approx(exact, abs=0.006)


def test_a_browser_shows_every_figure_and_keeps_text_as_text(folder, tmp_path):
    alone = shutil.copy(folder / "report.html", tmp_path / "alone.html")
    found, fetched = browser.evaluate(
        alone,
        """Promise.all([...document.images].map(image => image.decode())).then(() => ({
            widths: [...document.images].map(image => image.naturalWidth),
            scripts: document.scripts.length,
            title: document.title,
            config: document.querySelector(".config pre").innerText,
            banner: getComputedStyle(document.querySelector("#verdict")).borderLeftWidth,
        }))""",
        tmp_path / "profile",
    )
    assert len(found["widths"]) == len(FIGURES) and min(found["widths"]) > 500
    assert (found["scripts"], found["title"]) == (0, "chain · cosmosis-sbi")
    assert HOSTILE in found["config"]
    assert found["banner"] == "5px"
    assert [url for url in fetched if not url.startswith("data:")] == [alone.as_uri()]


def test_it_is_rebuilt_without_the_lock_or_a_change_to_the_run(toy, folder, command, tmp_path):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with claim(folder):
        status, out, _ = command("report", toy.chain, "-o", tmp_path / "new #1.html")
    assert (status, out) == (0, f"{tmp_path / 'new #1.html'}\n")
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    first, second = (text_of(p) for p in (folder / "report.html", tmp_path / "new #1.html"))
    assert first.partition("UTC")[2] == second.partition("UTC")[2]


def test_a_blind_report_shows_no_value(toy, folder, monkeypatch):
    monkeypatch.setattr(figures, "posterior_by_round", None)
    toy.call(*RUN, "sbi.report=T", "sbi.blind=T", **FAULT)
    text = text_of(folder / "report.html")
    assert drawn(folder / "report.html") == FIGURES - {"corner", "simulations"}
    assert "true_a = # #" in text and "for a = <number>" in text
    assert "Mean ± s.d." not in text and "tabular" not in text

    record = recorded_run(folder, None)
    assert record.is_blind
    (axes,) = figures.data_and_prediction(record.result.diagnostics.fit, is_blind=True).axes
    assert axes.get_ylabel() == "residual / noise"


@pytest.mark.parametrize("left", ["chain.txt", "chain.sbi/chain.txt", "chain.sbi/model.npz"])
def test_a_finished_run_without_its_record_is_to_be_run_again(folder, command, left):
    for name in {"chain.txt", "chain.sbi/chain.txt", "chain.sbi/model.npz"} - {left}:
        (folder.parent / name).unlink()
    (folder / "result.npz").unlink()
    status, _, err = command("report", folder)
    assert status == 1 and "Run its command again" in err and err.count("\n") == 1


@pytest.mark.parametrize("has_store", [True, False])
def test_a_run_is_reported_without_any_chain(toy, folder, has_store):
    for path in (toy.chain, folder / "chain.txt"):
        path.unlink()
    if not has_store:
        shutil.rmtree(folder / "store")
    record = recorded_run(folder, None)
    assert "after 70 simulations" in record.result.verdict and not record.is_blind
    assert saved_target(folder, record) is not None


def test_without_its_model_the_best_fit_is_said_to_be_rough(folder, command):
    (folder / "model.npz").unlink()
    assert command("report", folder)[0] == 0
    assert "are rough" in text_of(folder / "report.html")
    assert joint_quotes(folder / "report.html")[:2, 0] == pytest.approx(EXACT_MEAN, abs=0.02)


def test_a_run_that_is_being_extended_is_unfinished(toy, folder, command):
    toy.call("sbi.simulations=100", "sbi.stage=train", **FAULT)
    assert command("report", toy.chain)[0] == 0
    text = text_of(folder / "report.html")
    assert "UNFINISHED after 70 simulations" in text and "still to run" in text
    assert "Converged" not in text and "PJ-HPD Width" not in text
    assert drawn(folder / "report.html") == FIGURES - {"coverage", "fit", "exact"}


def test_another_stores_record_and_chain_are_never_shown(repo, folder, command):
    shutil.rmtree(folder / "store")
    shutil.copytree(repo / "tests/runs/format_1/line.sbi/store", folder / "store")
    status, out, _ = command("report", folder)
    assert status == 0 and "taken to be (--no-blind)" in out
    assert "UNFINISHED" in text_of(folder / "report.html")
    assert drawn(folder / "report.html") == set()
    assert saved_target(folder, recorded_run(folder, False)) is None


def test_a_damaged_record_is_mended_by_running_again(toy, folder):
    (folder / "result.npz").write_bytes(b"PK")
    with pytest.raises(SbiError, match="Run its command again"):
        recorded_run(folder, None)
    toy.call(*RUN, **FAULT)
    assert len(recorded_run(folder, None).result.diagnostics.checks) >= 4
    assert len(toy.calls()) == RECHECKS + toy.store().failures().total()


def test_a_fault_in_the_report_costs_neither_the_chain_nor_the_verdict(toy, folder, monkeypatch):
    rows = toy.rows()
    toy.chain.unlink()
    monkeypatch.setattr(page, "write_page", lambda *_: toy.chain.exists() and 1 / 0)
    *_, warning, verdict = toy.call(*RUN, "sbi.report=T", **FAULT).log.splitlines()
    assert warning.endswith("its report was not written: ZeroDivisionError")
    assert "after 70 simulations" in verdict
    assert np.array_equal(toy.rows(), rows)
    assert not (folder / "report.html").exists()  # the old one is not left to pass for this run's


def test_infer_writes_a_report_too(toy, command):
    _, out, _ = command("infer", toy.chain, "--samples", 500, "--drop", 3)
    report = toy.folder / "output/chain_infer_1.sbi/report.html"
    assert out.splitlines()[-2] == f"sbi: report: {report}"
    assert "points = 0-2" in text_of(report) and "corner" in drawn(report)
    assert recorded_run(report.parent, None).rounds


@pytest.mark.parametrize(
    ("run", "output", "cause"),
    [("nothing.txt", "a.html", "is not a run"), ("chain.txt", "chain.txt", "ends in .html")],
)
def test_bad_names_give_one_line(folder, command, run, output, cause):
    status, _, err = command("report", folder.parent / run, "-o", folder.parent / output)
    assert status == 1 and cause in err and err.count("\n") == 1
