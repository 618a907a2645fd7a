"""The report's figures. Margins are fixed, since fitting them takes longer than the drawing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.checks.exact_check import ExactCheck
from sbi_sampler.checks.goodness_of_fit import GoodnessOfFit
from sbi_sampler.core.arrays import Array
from sbi_sampler.inference.posterior import Round
from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.report.labels import latex_labels
from sbi_sampler.report.record import Attempts, Chain, RunRecord

BLUE, ORANGE, GREEN, RED = "#2463a6", "#d9730d", "#2e8b57", "#c62f2f"
GREY, PALE = "#555c66", "#e3e7ec"
STYLE: dict[str, Any] = {
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 5),
    "axes.prop_cycle": f"cycler(color={[BLUE, ORANGE, GREEN]})",
    "axes.titlesize": 11,
    "axes.titley": 1.0,
    "font.size": 10,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 0.9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.3,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}
MOST_IN_CORNER, MOST_PANELS = 14, 12
_MOST_DERIVED_IN_CORNER = 4
_MOST_AS_VECTORS = 1500  # more markers than this go into a PDF as an image
_LEVELS = np.linspace(0, 1, 101)


def most_constrained(record: RunRecord, samples: Array) -> list[int]:
    """The parameters' columns, from the one that is narrowest against its prior."""
    priors = [record.prior_widths.get(name, np.inf) for name in record.parameters]
    return np.argsort(samples[:, : len(priors)].std(axis=0) / priors, kind="stable").tolist()


def corner(record: RunRecord, chain: Chain) -> Figure:
    from sbi_sampler.report.corner import corner_plot  # GetDist imports pyplot

    derived = list(range(chain.varied, len(chain.names)))
    room = max(MOST_IN_CORNER - chain.varied, _MOST_DERIVED_IN_CORNER)
    shown = sorted((derived[:room] + most_constrained(record, chain.table))[:MOST_IN_CORNER])
    columns = {chain.names[index]: chain.table[:, index] for index in shown}
    weights, ranges = np.ones(len(chain.table)), dict(record.ranges)
    samples = ChainSamples(Path("The posterior"), columns, weights, ranges, {}, is_blind=False)
    return corner_plot([samples], list(columns), [], record.truth, is_quick=True)


def posterior_by_round(record: RunRecord) -> Figure:
    rounds, labels = record.rounds, _labels(record.parameters)
    shown = sorted(most_constrained(record, rounds[-1].samples)[:MOST_PANELS])
    figure, panels = _panels(len(shown), across=4, height=1.75 if len(shown) > 4 else 2.6)
    levels = stats.norm.cdf([-2, -1, 0, 1, 2])
    bands = np.array([np.quantile(past.samples[:, shown], levels, axis=0) for past in rounds]).T
    for position, (axes, index, band) in enumerate(zip(panels, shown, bands, strict=True)):
        x = _rounds_axis(axes, rounds, is_labelled=position >= len(shown) - 4)
        axes.fill_between(x, band[0], band[4], color=BLUE, alpha=0.15, lw=0)
        axes.fill_between(x, band[1], band[3], color=BLUE, alpha=0.3, lw=0)
        axes.plot(x, band[2], ".-", color=BLUE)
        if (truth := record.truth.get(record.parameters[index])) is not None:
            axes.axhline(truth, color="black", ls="--", lw=0.8)
        axes.set_ylabel(labels[index])
    return figure


def widths_by_round(record: RunRecord) -> Figure:
    """For a blind run, since a median's path from the middle of the prior gives its value away."""
    widths = np.array([past.samples.std(axis=0) for past in record.rounds])
    figure, (axes,) = _panels(1)
    x, ratios = _rounds_axis(axes, record.rounds), widths / widths[-1]
    _plot_extremes(axes, x, ratios, abs(np.log(ratios)).max(axis=0), _labels(record.parameters))
    axes.set_ylabel("width / latest width")
    _keep_in_view(axes, 0.5, 1.5)
    return figure


def movement_and_loss(rounds: Sequence[Round]) -> Figure:
    series = {"movement of the posterior": [past.movement for past in rounds]}
    losses = [np.nan if past.validation_loss is None else past.validation_loss for past in rounds]
    if np.isfinite(losses).any():
        series["validation loss"] = losses
    figure, panels = _panels(len(series))
    for axes, (label, values) in zip(panels, series.items(), strict=True):
        x = _rounds_axis(axes, rounds)
        axes.plot(x, np.where(np.isfinite(values), values, np.nan), "o-", ms=4)
        axes.set_ylabel(label)
    _keep_in_view(panels[0], 0, 0.2)
    return figure


def coverage(calibration: Calibration, names: Sequence[str]) -> Figure:
    figure, (by_parameter, *joint) = _panels(3, height=3.1)
    ranks = calibration.ranks
    excess = np.column_stack([_share_below(column) - _LEVELS for column in ranks.T])
    # Each parameter has a sampling error of its own; the band is that of the middle one.
    counts = [calibration.independent_count(column) for column in ranks.T]
    typical = ranks[:, np.argsort(counts)[len(counts) // 2]]
    band = calibration.band(typical, _LEVELS, 0.95 ** (1 / len(names))) - _LEVELS
    by_parameter.fill_between(_LEVELS, *band, color=PALE, lw=0)
    _plot_extremes(by_parameter, _LEVELS, excess, abs(excess).max(axis=0), _labels(names))
    reach = 1.4 * max(abs(excess).max(), abs(band).max())
    by_parameter.set(title="Ranks", xlabel="rank of the truth", ylabel="excess share below")
    by_parameter.set(xlim=(0, 1), ylim=(-reach, reach))
    curves = {"Expected coverage": calibration.coverage, "TARP": calibration.tarp}
    for axes, (title, values) in zip(joint, curves.items(), strict=True):
        axes.fill_between(_LEVELS, *calibration.band(values, _LEVELS), color=PALE, lw=0)
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=0.8)
        axes.plot(_LEVELS, _share_below(values))
        axes.set(title=title, xlabel="credibility", ylabel="share of truths inside")
        axes.set(xlim=(0, 1), ylim=(0, 1))
    return figure


def exact_likelihood(exact: ExactCheck) -> Figure:
    figure, (axes,) = _panels(1)
    errors = exact.learned - exact.true
    axes.axhline(0, color=GREY, ls="--", lw=0.8)
    _dots(axes, exact.true - exact.true.max(), errors - np.median(errors), color=BLUE)
    axes.set(xlabel="the pipeline's ln L, less its highest", ylabel="error of the learned ln L")
    _keep_in_view(axes, -0.2, 0.2)
    return figure


def data_and_prediction(fit: GoodnessOfFit, *, is_blind: bool) -> Figure:
    """In units of the noise, as a vector can span decades. Its amplitude would unblind."""
    figure, panels = _panels(1 if is_blind else 2, across=1, height=2.3, width=10)
    x, residuals = np.arange(len(fit.sigma)), (fit.observation - fit.prediction) / fit.sigma
    if not is_blind:
        _dots(panels[0], x, fit.observation / fit.sigma, color=GREY, label="observation")
        panels[0].plot(x, fit.prediction / fit.sigma, color=ORANGE, lw=1.2, label="prediction")
        panels[0].set_ylabel("value / noise")
        panels[0].legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2)
    for sigmas in (1, 2):
        panels[-1].axhspan(-sigmas, sigmas, color=BLUE, alpha=0.1, lw=0)
    _dots(panels[-1], x, residuals, color=GREY)
    panels[-1].set(xlabel="point of the data vector", ylabel="residual / noise")
    for axes in panels:
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]))
    return figure


def simulations(record: RunRecord, attempts: Attempts, samples: Array | None) -> Figure:
    """The parameters that best tell failures apart or, with none, the most constrained."""
    theta, failed, labels = attempts.theta, attempts.failed, _labels(record.parameters)
    order = list(range(len(labels))) if samples is None else most_constrained(record, samples)
    if failed.any() and not failed.all():
        distances = stats.ks_2samp(theta[failed], theta[~failed], method="asymp").statistic
        order = np.argsort(-distances, kind="stable").tolist()
    table, labels = np.column_stack([theta, attempts.numbers]), [*labels, "simulation"]
    pairs = [(-1, order[0]), *((order[0], other) for other in order[1:3])]
    figure, panels = _panels(len(pairs), height=3.1)
    for axes, (x, y) in zip(panels, pairs, strict=True):
        for rows, style in (
            (~failed, {"label": "worked", "color": BLUE}),
            (failed, {"label": "failed", "color": RED, "marker": "x"}),
        ):
            if rows.any():
                _dots(axes, table[rows, x], table[rows, y], alpha=0.6, **style)
        if samples is not None and x >= 0:
            cloud = samples[:500, [x, y]].T
            axes.plot(*cloud, ".", ms=2, color=ORANGE, alpha=0.5, zorder=1, label="posterior")
        axes.set(xlabel=labels[x], ylabel=labels[y])
    panels[-1].legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3)
    return figure


def _panels(
    count: int, across: int = 3, height: float = 2.7, width: float | None = None
) -> tuple[Figure, list[Axes]]:
    """`height` is that of a row, in inches, and `width` that of the figure."""
    columns, rows = min(count, across), -(-count // across)
    width, full_height = width or min(10, 1.5 + 4 * columns), rows * height + 0.45
    left, right, bottom, top, beside, between = 0.85, 0.2, 0.55, 0.3, 0.8, 0.35
    figure = Figure(figsize=(width, full_height))
    grid = figure.add_gridspec(
        rows,
        columns,
        left=left / width,
        right=1 - right / width,
        bottom=bottom / full_height,
        top=1 - top / full_height,
        wspace=beside / ((width - left - right + beside) / columns - beside),
        hspace=between / ((full_height - bottom - top + between) / rows - between),
    )
    panels = [figure.add_subplot(grid[index]) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.locator_params(nbins=4)
    return figure, panels


def _rounds_axis(axes: Axes, rounds: Sequence[Round], *, is_labelled: bool = True) -> Array:
    """Evenly spaced, because trial fits share a number of simulations."""
    x = np.arange(len(rounds))
    most = 15 // len(str(rounds[-1].simulations))
    ticks = x[:: -((len(x) - 1) // most + 1)] if is_labelled else x[:0]
    axes.set_xticks(ticks, [str(rounds[tick].simulations) for tick in ticks])
    axes.set(xlabel="simulations" * is_labelled, xlim=(-0.04 * len(x), 1.04 * len(x) - 1))
    return x


def _keep_in_view(axes: Axes, low: float, high: float) -> None:
    """Otherwise a change too small to matter would fill the panel."""
    axes.update_datalim([(0, low), (0, high)], updatex=False)
    axes.autoscale(axis="y")


def _plot_extremes(axes: Axes, x: Array, lines: Array, sizes: Array, labels: list[str]) -> None:
    """One line a parameter, with the three of the largest `sizes` picked out."""
    axes.plot(x, lines, color=GREY, lw=0.5, alpha=0.35)
    for index, colour in zip(np.argsort(-sizes), (BLUE, ORANGE, GREEN), strict=False):
        axes.plot(x, lines[:, index], color=colour, label=labels[index])
    is_short = all(len(text) < 22 for text in axes.get_legend_handles_labels()[1])
    axes.legend(loc="upper right", ncols=3 if is_short else 1, labelspacing=0.1)


def _dots(axes: Axes, x: Array, y: Array, marker: str = ".", **style: Any) -> None:
    size = float(np.clip(60 / np.sqrt(len(x)), 2, 6))
    axes.plot(x, y, marker, ms=size, rasterized=len(x) > _MOST_AS_VECTORS, **style)


def _share_below(ranks: Array) -> Array:
    return np.searchsorted(np.sort(ranks), _LEVELS, side="right") / len(ranks)


def _labels(names: Sequence[str]) -> list[str]:
    return [f"${label}$" for label in latex_labels(names)]
