"""Shells of matter around the observer: their spectra, and how much each lenses each bin."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.theory.alignments import Alignments, alignment_bias
from sbi_sampler.theory.limber import lensing_kernel, require_within_reach
from sbi_sampler.theory.power_grid import PowerGrid, growth_factor, power_along_line_of_sight
from sbi_sampler.theory.redshift_distribution import RedshiftDistribution, density_at, shifted

# Those of KiDS-SBI (arXiv:2404.15402). They are part of the model: thinner shells are more skewed.
KIDS_EDGES = (
    *(0.0, 0.039, 0.078, 0.118, 0.158, 0.2, 0.27, 0.344, 0.42, 0.5),
    *(0.579, 0.662, 0.75, 0.883, 1.028, 1.186, 1.359, 1.551, 1.763, 2.0),
)
MULTIPOLES = np.geomspace(1, 2e4, 100)

_MOST_SHELLS = 100
_SLICES_IN_A_SHELL, _SLICES_BEHIND = 16, 48
_REDSHIFT_STEP = 0.01
_MOST_SOURCES_BEHIND = 0.05


@dataclass(frozen=True)
class Shells:
    """Independent shells of matter.

    Parameters
    ----------
    ell
        Rising multipoles, of shape (n_ell,).
    spectra
        C(ell) of each shell's density contrast, of shape (n_shells, n_ell).
    lensing
        Each bin's convergence, alignments included, for a unit density contrast in each shell.
        Of shape (n_bins, n_shells).
    lensing_slope
        The derivative of `lensing` with a shift in each bin's redshifts.
    """

    ell: Array
    spectra: Array
    lensing: Array
    lensing_slope: Array

    def spectra_up_to(self, highest: int) -> Array:
        """The shells' spectra at each whole multipole from 0."""
        ell = np.arange(highest + 1).clip(self.ell[0], self.ell[-1])
        return np.exp(CubicSpline(np.log(self.ell), np.log(self.spectra), axis=1)(np.log(ell)))

    def shear_spectra(self, highest: int) -> Array:
        """`C[i, j, ell]` of the bins' convergence, at each whole multipole from 0."""
        return (self.lensing[:, None] * self.lensing) @ self.spectra_up_to(highest)


def matter_shells(
    sources: RedshiftDistribution,
    distance_z: Array,
    distance: Array,
    linear: PowerGrid,
    nonlinear: PowerGrid,
    omega_m: float,
    alignments: Alignments,
    edges: Array | tuple[float, ...] = KIDS_EDGES,
) -> Shells:
    """Cut the line of sight into shells, in the Limber approximation and flat space.

    The arguments are those of `sbi_sampler.theory.limber.shear_spectra`, and the redshifts `edges`
    of the shells. Within a shell, matter is weighted by its distance.
    """
    edges = checked_edges(edges)
    reach = min(distance_z[-1], linear.z[-1], nonlinear.z[-1])
    if edges[-1] > reach:
        raise SbiError(
            f"The shells reach z = {edges[-1]:g}, but the power spectra stop at {reach:g}. "
            "Raise CAMB's zmax."
        )
    require_within_reach(sources, zmax := min(reach, sources.z[-1]))
    z, dz = _slices(edges, zmax)
    chi_of_z = CubicSpline(distance_z, distance)
    chi, dchi = chi_of_z(z), chi_of_z(z, 1) * dz
    bias = alignment_bias(alignments, z, growth_factor(linear, z), omega_m)
    inside = slice((len(edges) - 1) * _SLICES_IN_A_SHELL)

    def by_shell(values: Array) -> Array:
        return values[..., inside].reshape(*values.shape[:-1], -1, _SLICES_IN_A_SHELL).sum(-1)

    def shares(shift: float) -> Array:
        moved = shifted(sources, np.full(len(sources.n), shift)) if shift else sources
        share = density_at(moved, z) * dz
        return share / share.sum(axis=1, keepdims=True)

    def lensing(share: Array) -> Array:
        return by_shell(lensing_kernel(z, chi, share, omega_m) * dchi + bias * share)

    if (behind := 1 - by_shell(share := shares(0)).sum(axis=1).min()) > _MOST_SOURCES_BEHIND:
        raise SbiError(
            f"{behind:.0%} of a bin's sources lie behind the last shell, at z = {edges[-1]:g}. "
            "Add shells with `edges`."
        )
    power = power_along_line_of_sight(nonlinear, z, (MULTIPOLES + 0.5) / chi[:, None])
    spectra = by_shell(power.T * dchi) / by_shell(chi * dchi) ** 2
    slope = lensing(shares(_REDSHIFT_STEP) - shares(-_REDSHIFT_STEP)) / (2 * _REDSHIFT_STEP)
    return Shells(MULTIPOLES, spectra.T, lensing(share), slope)


def checked_edges(edges: Array | tuple[float, ...]) -> Array:
    edges = np.asarray(edges, dtype=float)
    if not (2 <= edges.size <= _MOST_SHELLS + 1 and edges[0] == 0 and (np.diff(edges) > 0).all()):
        raise SbiError(
            f"The shells' edges must be redshifts that rise from 0, for 1 to {_MOST_SHELLS} shells."
        )
    return edges


def _slices(edges: Array, zmax: float) -> tuple[Array, Array]:
    """Midpoints and widths. Behind the shells lie sources, but no matter that lenses."""
    bounds = np.linspace(edges[:-1], edges[1:], _SLICES_IN_A_SHELL, endpoint=False).T.ravel()
    behind = np.geomspace(edges[-1], zmax, _SLICES_BEHIND + 1) if zmax > edges[-1] else edges[-1]
    bounds = np.append(bounds, behind)
    return (bounds[1:] + bounds[:-1]) / 2, np.diff(bounds)
