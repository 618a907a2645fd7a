"""The figures of a map-level run."""

import zipfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sbi_sampler.checks.goodness_of_fit import GoodnessOfFit
from sbi_sampler.maps.view import MapView, view_file
from sbi_sampler.report.figures import BLUE, GREY, PALE

_WIDTH, _MAP_WIDTH = 10, 8.2
_MOST_STATISTICS = 8


def view_of(run_folder: Path, fit: GoodnessOfFit) -> tuple[MapView, int] | None:
    """The view that the run's modules left, and where its data start in the run's observation.

    None if there is none, or if it is of other data.
    """
    try:
        with np.load(view_file(run_folder.resolve()), allow_pickle=False) as arrays:
            view = MapView.from_arrays(arrays)
    except OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile:
        return None
    for start in np.flatnonzero(fit.observation == view.data[0]):
        if np.array_equal(fit.observation[start : start + len(view.data)], view.data):
            return view, int(start)
    return None


def sky_map(view: MapView) -> Figure:
    """The regions one above another, on one scale, with east to the left."""
    bounds = np.array([image.bounds for image in view.images])
    squeeze = np.cos(np.radians(bounds[:, 2:].mean(axis=1)))
    widths, heights = (bounds[:, 1] - bounds[:, 0]) * squeeze, bounds[:, 3] - bounds[:, 2]
    inches_a_degree = min(_MAP_WIDTH / widths.max(), 5 / heights.sum())
    widths, heights = widths * inches_a_degree, heights * inches_a_degree
    total = max(heights.sum() + 0.4 * len(heights) + 0.6, 2)
    figure, top = Figure(figsize=(_WIDTH, total)), total - 0.35
    limit = 3 * np.nanstd(np.concatenate([image.values.ravel() for image in view.images]))
    for image, width, height in zip(view.images, widths, heights, strict=True):
        top -= height
        axes = figure.add_axes((0.7 / _WIDTH, top / total, width / _WIDTH, height / total))
        top -= 0.4
        shown = axes.imshow(
            image.values,
            cmap="RdBu_r",
            vmin=-limit,
            vmax=limit,
            origin="lower",
            extent=tuple(image.bounds),
            aspect="auto",
        )
        axes.set(facecolor=PALE, xlim=image.bounds[1::-1])
        axes.xaxis.set_major_formatter(lambda ra, _: f"{ra % 360:g}°")
        axes.yaxis.set_major_formatter(lambda dec, _: f"{dec:g}°".replace("-", "\N{MINUS SIGN}"))
        axes.locator_params(axis="x", nbins=max(int(width), 2))
        axes.locator_params(axis="y", nbins=max(int(3 * height), 2))
    figure.axes[0].set_title("The observation" if view.is_observed else "A simulation", loc="left")
    figure.axes[-1].set_xlabel("right ascension")
    figure.supylabel("declination", x=0.005, fontsize=10)
    bar = figure.add_axes((9.05 / _WIDTH, 0.65 / total, 0.12 / _WIDTH, 1 - 1 / total))
    figure.colorbar(shown, bar, label="convergence")
    return figure


def statistics(view: MapView, fit: GoodnessOfFit, start: int, *, is_blind: bool) -> Figure:
    """A row for each. Beside it is how far the mean is from zero, unless that would unblind."""
    sizes = dict(list(view.sizes.items())[:_MOST_STATISTICS])
    figure = Figure(figsize=(_WIDTH, 1.6 * len(sizes) + 0.6), layout="constrained")
    rows = figure.subplots(len(sizes), 2 - is_blind, squeeze=False)
    for panels, (name, size) in zip(rows, sizes.items(), strict=True):
        points, x = slice(start, start := start + size), np.arange(size)
        mean, observed = (v[points] / fit.sigma[points] for v in (fit.prediction, fit.observation))
        for axes, offset in zip(panels[::-1], (mean, 0 * mean), strict=False):
            centre = mean - offset
            for sigmas in (1, 2):
                band = {"color": BLUE, "alpha": 0.2, "lw": 0, "step": "mid"}
                label = "simulations" if sigmas == 1 else None
                axes.fill_between(x, centre - sigmas, centre + sigmas, label=label, **band)
            axes.plot(x, observed - offset, ".", color=GREY, ms=3, label="observation")
            axes.set_ylabel("residual / scatter" if offset is mean else "value / scatter")
            axes.spines[["top", "right"]].set_visible(False)
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
        panels[0].set_title(name, loc="left")
    for axes in rows[-1]:
        axes.set_xlabel("point")
    rows[0, -1].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    return figure
