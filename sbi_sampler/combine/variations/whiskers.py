"""The whisker plot of variations: one row for each chain, and one panel for each parameter."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbi_sampler.combine.variations.shifts import Variations
from sbi_sampler.report.labels import latex_labels

_PANEL_INCHES, _ROW_INCHES = 2.6, 0.32


def whisker_plot(table: Variations) -> Figure:
    """Means with central 68% and 95% intervals, over a band of the fiducial 68% interval."""
    count = len(table.rows)
    figure = Figure(figsize=(_PANEL_INCHES * len(table.names), _ROW_INCHES * (count + 0.4)))
    # Labels of any length stand outside the figure, where a tight bounding box takes them in.
    margins = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.06}
    panels = figure.subplots(1, len(table.names), sharey=True, squeeze=False, gridspec_kw=margins)
    for axes, name, label in zip(panels[0], table.names, latex_labels(table.names), strict=True):
        _draw_panel(axes, table, name)
        axes.set_xlabel(rf"${label}$ shift / $\sigma$" if table.is_blind else f"${label}$", size=12)
    labels = [row.label + " (not trusted)" * (not row.is_trusted) for row in table.rows]
    panels[0, 0].set_yticks(range(count), labels, parse_math=False, usetex=False)
    panels[0, 0].set_ylim(count - 0.3, -0.7)
    return figure


def _draw_panel(axes: Axes, table: Variations, name: str) -> None:
    fiducial = table.rows[0].constraints[name]
    axes.axvspan(*fiducial.limits[1:3], color="0.9", linewidth=0)
    axes.axvline(fiducial.mean, color="0.6", linewidth=0.8)
    for place, row in enumerate(table.rows):
        if found := row.constraints.get(name):
            colour = "C3" if not row.is_trusted else "C0" if place else "black"
            axes.hlines([place] * 2, found.limits[:2], found.limits[:1:-1], colour, lw=(0.9, 3))
            axes.plot(found.mean, place, "o", color=colour, markerfacecolor="white", markersize=5)
    axes.tick_params(left=False)
    axes.locator_params(axis="x", nbins=4, prune="both")
