"""Measured power spectra, which are the true ones seen through a window on each point."""

from collections import defaultdict

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.statistics.quadrature import weights_on_grid
from sbi_sampler.theory.twopoint_layout import Layout, Window, check_bins

_LOWEST_MULTIPOLE = 2  # of a field of spin 2


class WindowedSpectra:
    def __init__(self, layout: Layout) -> None:
        assert layout.windows is not None
        self._layout, self._windows = layout, layout.windows
        self._weights: dict[bytes, Array] = {}

    def __call__(self, ell: Array, spectra: Array) -> Array:
        """The theory of each point, from `spectra[i, j, ell]`."""
        check_bins(self._layout, len(spectra))
        return np.vecdot(self.weights(ell), spectra[self._layout.bin1, self._layout.bin2])

    def weights(self, ell: Array) -> Array:
        """Of C at `ell`, as `[point, ell]`. Those of the last `ell` are kept."""
        if ell.tobytes() not in self._weights:
            sharing: dict[bytes, list[int]] = defaultdict(list)
            for point, window in enumerate(self._windows):
                sharing[window.ell.tobytes()].append(point)
            weights = np.empty((len(self._windows), len(ell)))
            for points in sharing.values():
                weights[points] = _weights(list(self._windows[points]), ell)
            self._weights = {ell.tobytes(): weights}
        return self._weights[ell.tobytes()]


def _weights(windows: list[Window], ell: Array) -> Array:
    rows = np.array([window.weight for window in windows])
    used = (windows[0].ell >= _LOWEST_MULTIPOLE) & rows.any(axis=0)
    needed = windows[0].ell[used]
    if not used.any():
        return np.zeros((len(rows), len(ell)))
    if needed.min() < ell[0] or needed.max() > ell[-1]:
        raise SbiError(
            f"The data need multipoles from {needed.min():g} to {needed.max():g}, but the theory "
            f"has only {ell[0]:g} to {ell[-1]:g}."
        )
    # ell C(ell) is the flatter function to interpolate.
    return weights_on_grid(ell, needed, rows[:, used] / needed) * ell
