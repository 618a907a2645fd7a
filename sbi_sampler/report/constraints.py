"""A plain-text table of a chain's means and standard deviations."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.linalg import moments

_MOST_ROWS = 60


def constraints_table(
    names: Sequence[str],
    samples: Array,
    weights: Array | None = None,
    truth: Mapping[str, float] | None = None,
) -> list[str]:
    means, widths = moments(samples, weights)
    lines, column = [], max(map(len, names[:_MOST_ROWS]))
    for name, mean, width in list(zip(names, means, widths, strict=True))[:_MOST_ROWS]:
        digits = _digits(mean, width)
        line = f"{name:<{column}} = {mean:10.{digits}g} +/- {width:<9.3g}"
        if truth and name in truth and width > 0:
            offset = (mean - truth[name]) / width
            line += f" truth {truth[name]:<8.{digits}g} ({offset:+.1f} sigma)"
        lines.append(line.rstrip())
    if len(names) > _MOST_ROWS:
        lines.append(f"and {len(names) - _MOST_ROWS} more columns")
    return lines


def _digits(mean: float, width: float) -> int:
    """Four significant digits, or as many as resolve a tenth of the width."""
    if not 0 < width < abs(mean) < 1e10 * width:
        return 4
    return max(4, int(np.log10(abs(mean) / width)) + 3)
