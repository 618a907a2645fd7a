"""Band powers of masked shear maps, with the shape noise removed."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.shear_maps import ShearMaps
from sbi_sampler.maps.sky.geometry import band_membership
from sbi_sampler.maps.survey import Survey

MODES = ("EE", "BB")

_MOST_BANDS, _GUARD_BANDS = 100, 2


class PseudoCl:
    """The mean power of the modes in logarithmic bands, for each pair of bins.

    Parameters
    ----------
    survey
        That of the maps.
    low, high, count
        The lowest and highest multipole, and the number of bands.
    modes
        "EE", "BB" or both.
    decouple
        Whether to undo the mixing of bands, and of E with B, as NaMaster does. Two more bands on
        each side then take part. Otherwise the power is only divided by the mean square weight.

    Results have the shape (n_modes, n_pairs, n_bands). Pairs run (1, 1), (2, 1), (2, 2), (3, 1)...
    """

    def __init__(
        self,
        survey: Survey,
        low: float,
        high: float,
        count: int,
        modes: Sequence[str] = MODES,
        *,
        decouple: bool = False,
    ) -> None:
        survey.require_resolved(low, high)
        if count not in range(1, _MOST_BANDS + 1):
            raise SbiError(f"The number of bands must be a whole number from 1 to {_MOST_BANDS}.")
        if not modes or len({*modes} & {*MODES}) < len(modes):
            raise SbiError(f"`modes` must be EE, BB or both, not {' '.join(modes) or 'empty'}.")
        self._survey, self._geometry, self._decouples = survey, survey.geometry, decouple
        self._modes = [MODES.index(name) for name in modes]
        self.definition = (survey.bins, low, high, count, tuple(modes), decouple)
        self.pairs = np.tril_indices(survey.bins)
        guards, count = _GUARD_BANDS * decouple, int(count)
        edges = low * (high / low) ** (np.arange(-guards, count + guards + 1) / count)
        edges = np.ceil(edges.round(6)).clip(2)
        starts = np.searchsorted(self._geometry.ell, edges)
        if not np.diff(starts)[guards : guards + count].all():
            raise SbiError("A band is so narrow that it holds no mode. Use fewer bands.")
        self.edges = edges[guards : guards + count + 1]
        self._starts, used = np.unique(starts, return_index=True)  # a guard band may be empty
        self._all_edges = edges[used]
        first = int(np.searchsorted(self._starts, starts[guards]))
        self._kept = slice(first, first + count)
        self._counts = np.array([self._geometry.multiplicity[s].sum() for s in self._bands])
        self._root = np.sqrt(self._geometry.multiplicity).astype(np.float32)
        i, j = self.pairs
        self._overlap = self._geometry.domain_mean(survey.weights[i] * survey.weights[j])
        self._shapes: list[Array] = []
        self._known_mixing: dict[tuple[int, int], Array] = {}

    def __call__(self, maps: ShearMaps) -> Array:
        i, j = self.pairs
        power = np.empty((2, len(i), len(self._counts)))
        for band, modes in enumerate(self._bands):
            values = np.ascontiguousarray(maps.modes[..., modes] * self._root[modes])
            parts = values.view(values.real.dtype)
            power[..., band] = (parts @ parts.swapaxes(1, 2))[:, i, j] / self._counts[band]
        return self._finished(power - np.diag(maps.noise_power)[i, j, None])

    def expectation(self, spectra: Array) -> Array:
        """The mean result for E modes with `spectra[i, j, ell]` at each whole multipole from 0."""
        return self._finished(np.einsum("mpbl,pl->mpb", self._windows, spectra[self.pairs]))

    def gaussian_covariance(self, spectra: Array) -> Array:
        """That of the flattened EE result, for Gaussian fields, without decoupling.

        It is exact for the noise, and for the signal it is the narrow-kernel approximation, with
        each band's spectrum raised or lowered to its masked mean.
        """
        if self._decouples:
            raise SbiError("There is no analytic covariance for decoupled band powers.")
        survey, geometry = self._survey, self._geometry
        signal, white = spectra * survey.window**2, np.full(len(survey.window), geometry.pixel_area)
        i, j = self.pairs
        masked = np.einsum("pbl,pl->pb", self._windows[0], spectra[i, j]) / self._overlap[:, None]
        unmasked = self._by_band(signal[i, j] * geometry.mode_counts) / self._counts
        signal[i, j] = signal[j, i] = signal[i, j] + (masked - unmasked) @ self._membership.T

        def terms(a: int, b: int) -> list[tuple[Array, Array]]:
            noise = [(survey.noise[a] ** 2, white)] if a == b and survey.noise_power[a] else []
            return [(survey.weights[a] * survey.weights[b], signal[a, b]), *noise]

        def pairing(first: tuple[int, int], second: tuple[int, int]) -> Array:
            products = product(terms(*first), terms(*second))
            mixed = [self._mixing(v, w)[0] * c * d for (v, c), (w, d) in products]
            return self._by_band(np.sum(mixed, axis=0))

        pairs = np.transpose(self.pairs).tolist()
        blocks = [
            [pairing((a, c), (b, d)) + pairing((a, d), (b, c)) for c, d in pairs] for a, b in pairs
        ]
        overlap = np.repeat(self._overlap, len(self._counts))
        covariance = np.block(blocks) / np.tile(self._counts, len(pairs))
        return (covariance + covariance.T) / 2 / np.outer(overlap, overlap)

    @property
    def _bands(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self._starts)]

    def _finished(self, power: Array) -> Array:
        if not self._decouples:
            return (power / self._overlap[:, None])[self._modes]
        decoupled = np.einsum("pmbnc,npc->mpb", self._decoupling, power)
        return decoupled[self._modes, :, self._kept]

    @cached_property
    def _windows(self) -> Array:
        """The mean EE and BB of each pair and band, for unit E power at each multipole."""
        weights = self._survey.weights
        mixing = [self._mixing(weights[i], weights[j]) for i, j in zip(*self.pairs, strict=True)]
        return np.stack(mixing, axis=1) * self._survey.window**2

    @cached_property
    def _decoupling(self) -> Array:
        same, crossed = self._by_band(self._windows)
        inverse = np.linalg.inv(np.block([[same, crossed], [crossed, same]]))
        return inverse.reshape(len(same), 2, len(self._counts), 2, -1)

    @cached_property
    def _membership(self) -> Array:
        return band_membership(self._all_edges, self._geometry.highest_ell).T

    def _by_band(self, values: Array) -> Array:
        return values @ self._membership

    def _mixing(self, first: Array, second: Array) -> Array:
        """Bins mostly share the shape of their weights, so few of these are computed."""
        shapes = self._shape_number(first), self._shape_number(second)
        if shapes not in self._known_mixing:
            a, b = (self._shapes[number] for number in shapes)
            self._known_mixing[shapes] = self._geometry.mixing(a, b, self._all_edges)
        return self._known_mixing[shapes] * float(first.max()) * float(second.max())

    def _shape_number(self, weights: Array) -> int:
        shape = weights / weights.max()
        for number, known in enumerate(self._shapes):
            if abs(shape - known).max() < 1e-5:
                return number
        self._shapes.append(shape)
        return len(self._shapes) - 1
