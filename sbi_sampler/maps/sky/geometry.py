"""What the simulator and the statistics need of a pixel grid.

A map holds only the footprint's pixels, along its last axis. Shear has two components before that:
the first is positive along east-west, and the second along the diagonal from south-west to
north-east.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from sbi_sampler.core.arrays import Array

type Convergence = Callable[[Array, np.random.Generator], Array]


class Geometry(ABC):
    """Areas are in steradians.

    Attributes
    ----------
    coverage, depth
        For each pixel, the observed share of its area, and the footprint's measure of depth.
    pixel_area, domain_area
        The domain is the box or the sphere, which transforms treat as zero outside the footprint.
    ell, multiplicity
        For each mode, its whole multipole, and 2 if it also stands for its complex conjugate.
        Modes are sorted by `ell`.
    """

    coverage: Array
    depth: Array
    pixel_area: float
    domain_area: float
    ell: Array
    multiplicity: Array

    @property
    def highest_ell(self) -> int:
        return int(self.ell[-1])

    @property
    def pixel_arcmin(self) -> float:
        return float(np.degrees(np.sqrt(self.pixel_area)) * 60)

    @cached_property
    def mode_counts(self) -> Array:
        """The number of modes at each whole multipole."""
        return np.bincount(self.ell, self.multiplicity)

    def domain_mean(self, maps: Array) -> Array:
        return maps.sum(axis=-1, dtype=float) * self.pixel_area / self.domain_area

    @property
    @abstractmethod
    def pixel_window(self) -> Array:
        """What averaging over a pixel multiplies a mode by, at each whole multipole."""

    @property
    @abstractmethod
    def bounds(self) -> Array:
        """Rows of the least and greatest RA and declination of each region, in degrees."""

    @property
    @abstractmethod
    def neighbours(self) -> Array:
        """Each pixel's eight, of shape (8, n_pixels), with -1 outside the footprint."""

    @abstractmethod
    def locate(self, ra: Array, dec: Array) -> Array:
        """The pixel of each position in degrees, with -1 outside the footprint."""

    @abstractmethod
    def convergence_sampler(
        self, spectra_up_to: Callable[[int], Array], shift: float | None
    ) -> Convergence:
        """Prepare shells with these spectra: lognormal with `shift`, or Gaussian with None.

        The result takes weights of shape (n_maps, n_shells), and gives the modes of those sums of
        one draw of the shells.
        """

    @abstractmethod
    def shear(self, modes: Array) -> Array:
        """Maps of shape (n_maps, 2, n_pixels), from the modes of the convergence."""

    @abstractmethod
    def e_and_b(self, shear: Array) -> Array:
        """Modes of shape (2, n_maps, n_modes). Without a mask, their mean square is C(ell)."""

    @abstractmethod
    def scalar_maps(self, modes: Array) -> Array:
        """Maps of shape (n_maps, n_pixels). Modes beyond those given are zero."""

    @abstractmethod
    def mixing(self, first: Array, second: Array, edges: Array) -> Array:
        """How two weight maps mix the power at each whole multipole into bands.

        Of shape (2, n_bands, n_ell): the share that stays E or B, and the share that crosses
        over. Band b is the mean over the modes with `edges[b] <= ell < edges[b + 1]`.
        """


def complex_normals(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """With unit variance in each part. Box-Muller in float32 is twice as fast as NumPy's own."""
    radius, angle = rng.random((2, *shape), dtype=np.float32)
    np.log(np.subtract(1, radius, out=radius), out=radius)
    np.sqrt(np.multiply(radius, -2, out=radius), out=radius)
    angle *= 2 * np.pi
    normals = np.empty(shape, np.complex64)
    np.multiply(np.cos(angle), radius, out=normals.real)
    np.multiply(np.sin(angle, out=angle), radius, out=normals.imag)
    return normals


def band_membership(edges: Array, highest: int) -> Array:
    """Whether each whole multipole from 0 is in each band, of shape (n_bands, n_ell)."""
    ell = np.arange(highest + 1)
    return (ell >= edges[:-1, None]) & (ell < edges[1:, None])


def renumbering(kept: Array, size: int) -> Array:
    """For each of `size` cells its place in `kept`, or -1. The index -1 gives -1 too."""
    places = np.full(size + 1, -1, np.int32)
    places[kept] = np.arange(len(kept))
    return places
