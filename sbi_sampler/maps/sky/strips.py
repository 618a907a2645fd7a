"""Cut a footprint into strips of declination, and lay them end to end in one periodic box.

Each strip is an equal-area cylindrical projection about its own middle, so north stays up and
shears need no rotation.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

# Empty degrees that keep opposite edges, which the box joins, from being correlated.
PADDING, _GAP_ALONG = 4.5, 7.0
_WIDEST, _MOST_STRETCH = 16.0, 0.08
_MOST_CELLS = 2**23


@dataclass(frozen=True)
class Strips:
    """`bounds` has a row for each strip, as a footprint's `boxes` do. `pixel` is in degrees.

    Strip i starts at `first_columns[i]` of a box of `shape`, whose rows run north and whose
    columns run east.
    """

    bounds: Array
    pixel: float
    first_columns: Array
    shape: tuple[int, int]

    @classmethod
    def around(cls, boxes: Array, pixel: float, padding: float) -> Strips:
        """`padding` is the empty degrees across the box. More of it samples the modes finely."""
        if not PADDING <= padding <= 90:
            raise SbiError(f"`padding` must be from {PADDING} to 90 degrees, not {padding:g}.")
        bounds = np.array([strip for band in _bands(boxes) for strip in _split_in_ra(band)])
        for strip in bounds:
            _require_narrow(*strip[2:])
        lengths, heights = _size(bounds.T)
        columns = np.ceil((lengths + _GAP_ALONG) / pixel).astype(int)
        rows = int(np.ceil((heights.max() + padding) / pixel))
        if rows * int(columns.sum()) > _MOST_CELLS:
            raise SbiError(
                f"The strips need {rows * int(columns.sum()):,} pixels, and the limit is "
                f"{_MOST_CELLS:,}. Use larger pixels."
            )
        shape = fft.next_fast_len(rows), 2 * fft.next_fast_len(-(-columns.sum() // 2), real=True)
        return cls(bounds, pixel, np.cumsum(columns) - columns, shape)

    def cells(self, ra: Array, dec: Array) -> Array:
        """The flat index in the box of each position, or -1 if it is in no strip."""
        found = np.full(np.shape(ra), -1)
        for strip, first in zip(self.bounds, self.first_columns, strict=True):
            west, east, south, north = strip
            along = (ra - west) % 360
            inside = (along <= east - west) & (dec >= south) & (dec <= north)
            x, y = _project(strip, along[inside], dec[inside])
            found[inside] = y // self.pixel * self.shape[1] + x // self.pixel + first
        return found

    def points(self, index: int, side: int) -> tuple[Array, Array, Array]:
        """The cells of one strip, and the RA and declination of `side` ** 2 points in each.

        A point beyond the strip has a declination of NaN.
        """
        west, east, south, north = strip = self.bounds[index]
        columns, rows = (np.arange(int(size / self.pixel) + 1) for size in _size(strip))
        offsets = (np.arange(side) + 0.5) / side
        x, y = ((cells[:, None] + offsets) * self.pixel for cells in (columns, rows))
        scale = _scale(south, north)
        ra = west + x / scale
        dec = np.degrees(np.arcsin((np.sin(np.radians(south)) + np.radians(y) * scale).clip(max=1)))
        ra, dec = np.broadcast_arrays(ra[None, :, None, :], dec[:, None, :, None])
        dec = np.where((ra <= east) & (dec <= north), dec, np.nan)
        cells = rows[:, None] * self.shape[1] + columns + self.first_columns[index]
        return cells.astype(int).ravel(), ra.reshape(-1, side**2), dec.reshape(-1, side**2)


def _scale(south: Array, north: Array) -> Array:
    return np.cos(np.radians((south + north) / 2))


def _project(strip: Array, along: Array, dec: Array) -> tuple[Array, Array]:
    """Degrees from the strip's south-west corner."""
    scale = _scale(strip[2], strip[3])
    rise = np.sin(np.radians(dec)) - np.sin(np.radians(strip[2]))
    return along * scale, np.degrees(rise) / scale


def _size(strip: Array) -> tuple[Array, Array]:
    return _project(strip, strip[1] - strip[0], strip[3])


def _require_narrow(south: Array, north: Array) -> None:
    stretch = np.abs(np.cos(np.radians([south, north])) / _scale(south, north) - 1).max()
    if north - south > _WIDEST or stretch > _MOST_STRETCH:
        raise SbiError(
            f"The footprint is too wide for flat strips between declinations {south:.1f} and "
            f"{north:.1f}: a strip may span {_WIDEST:g} degrees and be stretched by "
            f"{_MOST_STRETCH:.0%}, and this one would be by {stretch:.1%}. Use geometry = sphere."
        )


def _bands(boxes: Array) -> list[Array]:
    """Groups of boxes with wide gaps in declination between them."""
    boxes = boxes[np.argsort(boxes[:, 2])]
    return np.split(boxes, _breaks(boxes[:, 2], boxes[:, 3]))


def _split_in_ra(boxes: Array) -> list[list[float]]:
    """The bounds of groups with wide gaps between them, going round from the widest gap."""
    boxes = boxes[np.argsort(boxes[:, 0])]
    reached = np.maximum.accumulate(np.r_[boxes[:, 1].max() - 360, boxes[:-1, 1]])
    start = int(np.argmax(boxes[:, 0] - reached))
    boxes[:start, :2] += 360
    boxes = np.roll(boxes, -start, axis=0)
    return [
        [
            group[0, 0],
            min(group[:, 1].max(), group[0, 0] + 360),
            group[:, 2].min(),
            group[:, 3].max(),
        ]
        for group in np.split(boxes, _breaks(boxes[:, 0], boxes[:, 1]))
    ]


def _breaks(starts: Array, ends: Array) -> Array:
    return np.flatnonzero(starts[1:] - np.maximum.accumulate(ends)[:-1] > _GAP_ALONG) + 1
