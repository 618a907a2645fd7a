"""A GetDist corner plot that overlays chains."""

from collections.abc import Mapping, Sequence

import numpy as np
from getdist import MCSamples, chains, plots
from matplotlib.figure import Figure

from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.report.labels import latex_labels

_INCHES_PER_PANEL = 1.5
_SMALLEST_INCHES = 5.0


def corner_plot(
    overlaid: Sequence[ChainSamples],
    names: list[str],
    legend: Sequence[str],
    truth: Mapping[str, float],
) -> Figure:
    """68% and 95% regions. If any chain is blind, all are centred and the axes have no numbers."""
    is_blind = any(chain.is_blind for chain in overlaid)
    chains.print_load_details = False
    # GetDist reads some characters of a name as patterns, so it gets plain ones.
    keys = {name: f"p{index}" for index, name in enumerate(names)}
    inches = max(_SMALLEST_INCHES, _INCHES_PER_PANEL * len(names))
    plotter = plots.get_subplot_plotter(width_inch=inches, scaling=False)
    plotter.settings.axes_labelsize = 16
    plotter.settings.legend_fontsize = 10 + len(names)
    plotter.settings.figure_legend_frame = False
    plotter.triangle_plot(
        [_for_getdist(chain, keys, centre=is_blind) for chain in overlaid],
        list(keys.values()),
        filled=[index == 0 for index in range(len(overlaid))],
        contour_colors=[f"C{index}" for index in range(len(overlaid))],
        contour_lws=1.5,
        legend_labels=["chain"] * len(overlaid),
        legend_loc="upper right" if len(names) > 1 else "outside upper center",
        markers={} if is_blind else {keys[name]: truth[name] for name in names if name in truth},
        marker_args={"color": "black", "lw": 0.8},
    )
    for text, label in zip(plotter.legend.get_texts(), legend, strict=True):
        text.set(text=label, parse_math=False, usetex=False)
    if is_blind:
        for axes in plotter.fig.axes:
            axes.set(xticks=[], yticks=[])
    return plotter.fig


def _for_getdist(chain: ChainSamples, keys: dict[str, str], *, centre: bool) -> MCSamples:
    names = list(keys)
    samples = chain.table(names)
    origins = np.average(samples, axis=0, weights=chain.weights) * centre
    return MCSamples(
        samples=samples - origins,
        weights=chain.weights,
        names=list(keys.values()),
        labels=latex_labels(names),
        ranges={
            keys[name]: tuple(limit - origin for limit in chain.ranges[name])
            for name, origin in zip(names, origins, strict=True)
            if name in chain.ranges
        },
    )
