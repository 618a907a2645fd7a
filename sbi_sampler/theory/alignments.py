"""The non-linear alignment (NLA) model of Bridle & King (2007)."""

from dataclasses import dataclass

from sbi_sampler.core.arrays import Array

# The conventional C1 = 5e-14 Mpc^3 / (h^2 M_sun), times the critical density.
_C1_RHO_CRIT = 5e-14 * 2.77537e11


@dataclass(frozen=True)
class Alignments:
    """Intrinsic alignments of amplitude ``a * ((1 + z) / (1 + z0)) ** alpha``.

    Parameters
    ----------
    a
        The dimensionless amplitude A_IA. Zero turns alignments off.
    alpha
        The exponent of its evolution.
    z0
        The redshift at which the amplitude is `a`.
    """

    a: float
    alpha: float = 0.0
    z0: float = 0.5


def alignment_bias(alignments: Alignments, z: Array, growth: Array, omega_m: float) -> Array:
    """The ratio of the intrinsic shear field to the matter density contrast."""
    evolution = ((1 + z) / (1 + alignments.z0)) ** alignments.alpha
    return -alignments.a * evolution * _C1_RHO_CRIT * omega_m / growth
