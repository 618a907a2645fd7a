"""A plain-text table of a chain's means and standard deviations."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbi_sampler.core.arrays import Array

_MOST_ROWS = 60


def constraints_table(
    names: Sequence[str],
    samples: Array,
    weights: Array | None = None,
    truth: Mapping[str, float] | None = None,
) -> list[str]:
    means = np.average(samples, axis=0, weights=weights)
    widths = np.sqrt(np.average((samples - means) ** 2, axis=0, weights=weights))
    lines, column = [], max(map(len, names[:_MOST_ROWS]))
    for name, mean, width in list(zip(names, means, widths, strict=True))[:_MOST_ROWS]:
        line = f"{name:<{column}} = {mean:10.4g} +/- {width:<9.3g}"
        if truth and name in truth and width > 0:
            line += f" truth {truth[name]:<8.4g} ({(mean - truth[name]) / width:+.1f} sigma)"
        lines.append(line.rstrip())
    return lines
