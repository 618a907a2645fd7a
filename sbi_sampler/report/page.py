"""The HTML report: one file that needs no network and runs no script."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup, escape
from threadpoolctl import threadpool_limits

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.progress import duration
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.core.target import Target
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.report import figures
from sbi_sampler.report.best_fit import best_fit
from sbi_sampler.report.gallery import pictures
from sbi_sampler.report.places import figures_folder
from sbi_sampler.report.quoted import constraint_rows, latex_table
from sbi_sampler.report.record import Attempts, Chain, RunRecord, installed_versions


def write_report(
    posterior: Posterior,
    path: Path | str,
    *,
    truth: Mapping[str, float] | None = None,
    blind: bool = False,
) -> Path:
    """Write a run's report as one HTML file, with its figures as PDFs in a folder beside it.

    Parameters
    ----------
    posterior
        What `infer` returned.
    path
        A file name that ends in .html. An existing file is replaced.
    truth
        A mock's true values, by parameter name and in the parameters' own units.
    blind
        Whether to leave out everything that shows a parameter's value.

    Returns
    -------
    Path
        Of the HTML file.

    Raises
    ------
    SbiError
        If `truth` names an unknown parameter, or the file cannot be written.
    """
    for name in truth or ():
        require_known(name, posterior.names, "a parameter")
    origin, failures = posterior.model.origin, posterior.failures
    count = len(origin.simulated)
    numbers = np.linspace(1, posterior.simulations, count)  # a model keeps an even selection
    record = RunRecord(
        is_blind=blind,
        truth=dict(truth or {}),
        config={"Options": f"method = {origin.method}\nmode = {origin.mode}"},
        versions=installed_versions(),
        attempts=Attempts(
            origin.simulated, numbers, np.zeros(count, bool), posterior.simulations, failures
        ),
    )
    write_page(record.with_posterior(posterior), Path(path), Path(path).stem, posterior.target)
    return Path(path)


def write_page(record: RunRecord, path: Path, title: str, target: Target | None) -> None:
    """`target` is the model behind the record's chain, if that is at hand."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise SbiError(f"Cannot write a report to {path}: name a file that ends in .html.")
    if record.chain is None and record.rounds:
        latest = Chain(record.parameters, len(record.parameters), record.rounds[-1].samples)
        record = replace(record, chain=latest)
    record = replace(record, truth={n: v for n, v in record.truth.items() if math.isfinite(v)})
    best, rows = None, []
    with threadpool_limits(1):  # the matrices are small, and other ranks may be spinning
        if record.chain and not record.is_blind:
            best = best_fit(record.chain, target)
            rows = constraint_rows(record, record.chain, best)
        try:
            html = _template().render(
                run=record,
                title=title,
                written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
                best=best,
                rows=rows,
                latex=latex_table(rows),
                times=_times(record),
                pictures=pictures(record, path, record.folder or path.parent),
                folder=figures_folder(path).name,
                most_in_corner=figures.MOST_IN_CORNER,
                most_panels=figures.MOST_PANELS,
            )
            with replacing(path) as file:
                file.write(html.encode(errors="replace"))
        except OSError as error:
            raise SbiError(f"Cannot write {path}: {error.strerror or error}.") from None


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"symbol": _symbol, "duration": duration, "count": "{:,}".format}
    environment.tests["finite"] = lambda value: value is not None and math.isfinite(value)
    return environment.get_template("report.html")


def _times(record: RunRecord) -> dict[str, float]:
    times = {}
    if record.rounds:
        times["Waiting for simulations"] = sum(past.simulating_seconds for past in record.rounds)
        times["Learning"] = sum(past.learning_seconds for past in record.rounds)
    if record.result and record.result.closing_seconds is not None:
        times["Sampling, evidence and checks"] = record.result.closing_seconds
    return times


def _symbol(label: str) -> Markup:
    """The little of LaTeX that `labels` writes, as HTML."""

    def command(match: re.Match[str]) -> str:
        case = "CAPITAL" if match[1][0].isupper() else "SMALL"
        try:
            return unicodedata.lookup(f"GREEK {case} LETTER {match[1].upper().replace('MB', 'M')}")
        except KeyError:
            return match[1]

    def script(match: re.Match[str]) -> str:
        tag = "sub" if match[1] == "_" else "sup"
        return f"<{tag}>{match[2].strip('{}')}</{tag}>"

    text = str(escape(label)).replace(r"\_", "&#95;").replace(r"\mathrm", "")
    text = re.sub(r"([_^])(\{[^}]*\}|.)", script, re.sub(r"\\([A-Za-z]+)", command, text))
    return Markup(re.sub("[{}]", "", text))
