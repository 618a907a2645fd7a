"""A GetDist corner plot that overlays chains."""

from collections.abc import Mapping, Sequence

from getdist import MCSamples, chains, plots
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.legend import Legend

from sbi_sampler.core.errors import SbiError
from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.report.labels import latex_labels
from sbi_sampler.sampling.tempering import effective_size

_INCHES_PER_PANEL = 1.5
_SMALLEST_INCHES = 5.0
_FEWEST_SAMPLES = 20
_MOST_TUNED = 6
_FIXED_SMOOTHING = {"fine_bins_2D": 64, "smooth_scale_2D": 0.3}


def corner_plot(
    overlaid: Sequence[ChainSamples],
    names: list[str],
    legend: Sequence[str],
    truth: Mapping[str, float],
    *,
    is_quick: bool = False,
) -> Figure:
    """68% and 95% regions. Blind chains get no truth and no numbers on the axes.

    If it `is_quick`, the margins are not fitted, nor is the smoothing of a large plot.
    """
    is_blind = overlaid[0].is_blind
    if any(chain.is_blind != is_blind for chain in overlaid):
        blind = next(chain.path for chain in overlaid if chain.is_blind)
        raise SbiError(f"{blind} is blind, and a chain that is not would give its values away.")
    chains.print_load_details = False
    # GetDist reads some characters of a name as patterns, so it gets plain ones.
    keys = {name: f"p{index}" for index, name in enumerate(names)}
    inches = max(_SMALLEST_INCHES, _INCHES_PER_PANEL * len(names))
    plotter = plots.get_subplot_plotter(width_inch=inches, scaling=False)
    plotter.settings.axes_labelsize = 16
    plotter.settings.legend_fontsize = 10 + len(names)
    plotter.settings.figure_legend_frame = False
    if is_quick:
        plotter.settings.tight_layout = False
        plotter.settings.axes_fontsize = 10 + len(names) / 3
        plotter.settings.axes_labelsize = 14 + len(names) * 0.7
    plotter.triangle_plot(
        [_for_getdist(chain, keys, is_quick) for chain in overlaid],
        list(keys.values()),
        filled=[index == 0 for index in range(len(overlaid))],
        contour_colors=[f"C{index}" for index in range(len(overlaid))],
        contour_lws=1.5,
        legend_labels=["chain"] * len(legend),
        legend_loc="upper right" if len(names) > 1 else "upper left",
        markers={} if is_blind else {keys[name]: truth[name] for name in names if name in truth},
        marker_args={"color": "black", "lw": 0.8},
    )
    if legend and len(names) == 1:  # no empty corner to stand in
        plotter.legend.set_bbox_to_anchor((1, 1))
    for text, label in zip(plotter.legend.get_texts() if legend else [], legend, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
    if legend and len(names) > 1:
        _keep_clear_of_the_first_panel(plotter.legend, plotter.fig)
    if is_blind:
        for axes in plotter.fig.axes:
            axes.set(xticks=[], yticks=[])
    if is_quick:
        _lay_out_quickly(plotter.fig)
    pyplot.close(plotter.fig)  # or pyplot would keep it for ever
    return plotter.fig


def _keep_clear_of_the_first_panel(legend: Legend, figure: Figure) -> None:
    """Long labels stand out to the right, where a tight bounding box takes them in."""
    panel = min(figure.axes, key=lambda axes: (axes.bbox.x0, -axes.bbox.y0))
    if legend.get_window_extent().x0 < panel.bbox.x1:
        legend.set_loc("upper left")
        legend.set_bbox_to_anchor((1, 1), panel.transAxes)


def _lay_out_quickly(figure: Figure) -> None:
    """The inner panels' ticks would take most of the time that drawing does. Long labels shrink."""
    inches = figure.get_figwidth()
    margin, rim = 0.85 / inches + 0.02, 1 - 0.15 / inches
    figure.subplots_adjust(left=margin, bottom=margin, right=rim, top=rim)
    room = 0.92 * figure.axes[0].bbox.width
    for axes in figure.axes:
        if place := axes.get_subplotspec():
            axes.xaxis.set_visible(place.is_last_row())
            axes.yaxis.set_visible(place.is_first_col())
        for label in (axes.xaxis.label, axes.yaxis.label):
            if label.get_text() and (excess := max(label.get_window_extent().size) / room) > 1:
                label.set_fontsize(float(label.get_fontsize()) / excess)


def _for_getdist(chain: ChainSamples, keys: dict[str, str], is_quick: bool) -> MCSamples:
    if effective_size(chain.weights) < _FEWEST_SAMPLES:
        raise SbiError(f"{chain.path} has under {_FEWEST_SAMPLES} effective samples to draw from.")
    return MCSamples(
        samples=chain.table(list(keys)),
        weights=chain.weights,
        names=list(keys.values()),
        labels=latex_labels(list(keys)),
        ranges={key: chain.ranges[name] for name, key in keys.items() if name in chain.ranges},
        settings=_FIXED_SMOOTHING if is_quick and len(keys) > _MOST_TUNED else None,
    )
