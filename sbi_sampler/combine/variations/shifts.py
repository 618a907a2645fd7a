"""Each variation's constraints, and their distance from the fiducial ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.linalg import moments
from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.report.joint_intervals import ONE_SIGMA

MOST_PARAMETERS = 8
_QUANTILES = 0.5 + np.array([-0.95, -ONE_SIGMA, ONE_SIGMA, 0.95]) / 2


@dataclass(frozen=True)
class Constraint:
    """`shift` is the mean less the fiducial one, in the fiducial standard deviations.

    `limits` are the ends of the central 95% and 68% intervals, in rising order.
    """

    mean: float
    width: float
    limits: Array
    shift: float


@dataclass(frozen=True)
class Variation:
    """`constraints` lacks the parameters that this chain does not vary."""

    label: str
    constraints: dict[str, Constraint]
    is_trusted: bool


@dataclass(frozen=True)
class Variations:
    """The first row is the fiducial analysis.

    If it `is_blind`, every value is measured from the fiducial mean, in its standard deviations.
    """

    names: Sequence[str]
    rows: Sequence[Variation]
    is_blind: bool


def variations(
    chains: Sequence[ChainSamples], labels: Sequence[str], names: Sequence[str]
) -> Variations:
    """The first chain is the fiducial one, and must vary all of `names`."""
    if len(names) > MOST_PARAMETERS:
        raise SbiError(f"A table has room for {MOST_PARAMETERS} parameters, not {len(names)}.")
    blind = [chain.path for chain in chains if chain.is_blind]
    if 0 < len(blind) < len(chains):
        raise SbiError(f"{blind[0]} is blind, and a chain that is not would give its values away.")
    centres, sigmas = moments(chains[0].table(list(names)), chains[0].weights)
    rows = []
    for chain, label in zip(chains, labels, strict=True):
        constraints = {
            name: _constraint(chain, name, centre, sigma)
            for name, centre, sigma in zip(names, centres, sigmas, strict=True)
            if name in chain.columns
        }
        if not constraints:
            raise SbiError(f"{chain.path} varies none of {', '.join(names)}.")
        rows.append(Variation(" ".join(label.split()), constraints, not chain.doubts))
    return Variations(names, rows, bool(blind))


def _constraint(chain: ChainSamples, name: str, centre: float, sigma: float) -> Constraint:
    scaled = (chain.columns[name] - centre) / sigma
    values = scaled if chain.is_blind else chain.columns[name]
    mean, width = moments(values, chain.weights)
    limits = np.quantile(values, _QUANTILES, weights=chain.weights, method="inverted_cdf")
    shift = np.average(scaled, weights=chain.weights)
    return Constraint(float(mean), float(width), limits, float(shift))
