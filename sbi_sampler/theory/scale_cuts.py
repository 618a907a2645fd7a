"""Scale cuts, named as in the CosmoSIS Standard Library."""

from collections.abc import Sequence

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.twopoint_layout import STATISTICS, Layout

PREFIX = "angle_range_"
_ANGLE_RANGES = tuple(PREFIX + statistic for statistic in STATISTICS)


def points_within(
    layout: Layout, ranges: dict[str, Array], options: Sequence[str] = _ANGLE_RANGES
) -> Array:
    """Find the points that survive scale cuts.

    Parameters
    ----------
    layout
        Describes the n points of a data vector.
    ranges
        The lowest and highest angle to keep, in arcminutes, under names such as
        ``angle_range_xim`` and ``angle_range_xip_1_2``. Bins count from 1, and a pair's own cut
        replaces the general one.
    options
        The name of each statistic's general cut, for data other than xi+/-.

    Returns
    -------
    Array
        Booleans of shape (n,), true for the points to keep.

    Raises
    ------
    SbiError
        If a cut matches no data, or no point is left.
    """
    unused = set(ranges)
    keep = []
    for statistic, i, j, angle in zip(
        layout.statistic, layout.bin1 + 1, layout.bin2 + 1, layout.angle, strict=True
    ):
        general = options[statistic]
        names = [n for n in (f"{general}_{i}_{j}", f"{general}_{j}_{i}", general) if n in ranges]
        unused -= set(names)
        low, high = ranges[names[0]] if names else (0, np.inf)
        keep.append(low <= angle <= high)
    if unused:
        raise SbiError(
            f"The scale cut {min(unused)} matches no data. Cuts are named like "
            f"{', '.join(options)} or {options[-1]}_1_2."
        )
    if not any(keep):
        unit = " arcminutes" if options == _ANGLE_RANGES else ""
        span = f"{layout.angle.min():.4g} to {layout.angle.max():.4g}{unit}"
        raise SbiError(f"The scale cuts leave no data. The points span {span}.")
    return np.array(keep)
