"""Choose a run's figures, or the sentences that stand in for them, and render them."""

import base64
import io
import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from sbi_sampler.checks import calibration, exact_check, goodness_of_fit
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.report import figures
from sbi_sampler.report.maps import figures as map_figures
from sbi_sampler.report.places import figures_folder, remove_figures
from sbi_sampler.report.record import RunRecord

log = logging.getLogger(__name__)

_DOTS_PER_INCH, _MOST_DOTS = 150, 2000

type Plan = Callable[[], Figure] | str  # how to draw a figure, or why there is none


@dataclass(frozen=True)
class Picture:
    png: str
    inches: float


def pictures(record: RunRecord, page: Path, run_folder: Path) -> dict[str, Picture | str]:
    """Each is also saved as a PDF. One that cannot be drawn does not cost the others."""
    remove_figures(page)
    found: dict[str, Picture | str] = {}
    with matplotlib.style.context(["default", figures.STYLE]), _without_advice():
        for name, plan in (_plans(record) | _of_maps(record, run_folder)).items():
            try:
                pdf = figures_folder(page) / f"{name}.pdf"
                found[name] = plan if isinstance(plan, str) else _render(plan(), pdf)
            except OSError:
                raise
            except Exception as error:
                # The message may hold a parameter's value.
                cause = type(error).__name__ + f": {error}" * (not record.is_blind)
                log.warning(f"The report's figure `{name}` could not be drawn ({cause}).")
                found[name] = f"This figure could not be drawn ({type(error).__name__})."
    return found


@contextmanager
def _without_advice() -> Iterator[None]:
    """GetDist tells the root logger about settings that a run's user cannot change."""

    def is_grave(entry: logging.LogRecord) -> bool:
        return entry.levelno > logging.WARNING

    logging.root.addFilter(is_grave)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeFilter(is_grave)


def _render(figure: Figure, pdf: Path) -> Picture:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=min(_DOTS_PER_INCH, _MOST_DOTS / figure.get_figwidth()))
    with replacing(pdf) as file:
        figure.savefig(file, format="pdf", dpi=200)
    return Picture(base64.b64encode(png.getvalue()).decode(), figure.get_figwidth())


def _plans(record: RunRecord) -> dict[str, Plan]:
    plans = {"corner": _corner(record), **_of_rounds(record), **_of_checks(record)}
    return plans | {"simulations": _simulations(record)}


def _corner(record: RunRecord) -> Plan:
    if record.is_blind:
        return "There is no corner plot, since a prior's edge would unblind even bare axes."
    if chain := record.chain:
        return lambda: figures.corner(record, chain)
    return "There is no posterior until the first round has been learned."


def _simulations(record: RunRecord) -> Plan:
    if record.is_blind:
        return "The simulations are not drawn, since where they gather would unblind."
    if (attempts := record.attempts) and len(attempts.numbers):
        samples = record.chain.table if record.chain else None
        return lambda: figures.simulations(record, attempts, samples)
    return "There is no finished simulation to show."


def _of_rounds(record: RunRecord) -> dict[str, Plan]:
    if len(record.rounds) < 2:
        return {"rounds": "It takes two rounds to compare any."}
    by_round = figures.widths_by_round if record.is_blind else figures.posterior_by_round
    return {
        "rounds": lambda: by_round(record),
        "convergence": lambda: figures.movement_and_loss(record.rounds),
    }


def _of_checks(record: RunRecord) -> dict[str, Plan]:
    names = {"coverage": calibration.NAME, "fit": goodness_of_fit.NAME, "exact": exact_check.NAME}
    if record.result is None:
        return dict.fromkeys(names, "This is checked when the run finishes.")
    found = record.result.diagnostics
    plans: dict[str, Plan] = dict.fromkeys(names, "The run recorded no figures for this check.")
    if calibrated := found.calibration:
        plans["coverage"] = lambda: figures.coverage(calibrated, record.parameters)
    if fit := found.fit:
        plans["fit"] = lambda: figures.data_and_prediction(fit, is_blind=record.is_blind)
    if (exact := found.exact) and exact.effective_share is not None:
        plans["exact"] = lambda: figures.exact_likelihood(exact)
    elif exact:
        plans["exact"] = "Too few fresh simulations lie within the posterior to draw."
    not_run = {check.name: check.finding for check in found.checks if check.passed is None}
    for name, check in names.items():
        if check in not_run:
            plans[name] = f"This check did not run: {not_run[check]}."
    return plans


def _of_maps(record: RunRecord, run_folder: Path) -> dict[str, Plan]:
    """Only a finished map-level run has these."""
    fit = record.result.diagnostics.fit if record.result else None
    if not (fit and (found := map_figures.view_of(run_folder, fit))):
        return {}
    view, start = found
    return {
        "map": "The map is not drawn, since its amplitude would unblind."
        if record.is_blind
        else lambda: map_figures.sky_map(view),
        "statistics": lambda: map_figures.statistics(view, fit, start, is_blind=record.is_blind),
    }
