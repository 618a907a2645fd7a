"""How one chain differs from another: their C2ST, and each column's shift and width."""

import numpy as np

from sbi_sampler.checks.effective_size import autocorrelation_time
from sbi_sampler.checks.two_sample import FEWEST_ROWS, c2st
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.linalg import moments
from sbi_sampler.core.seeds import generator
from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.sampling.tempering import effective_size, resample


def comparison(
    chain: ChainSamples, reference: ChainSamples, names: list[str], tested: list[str]
) -> list[str]:
    """Shifts of `names` in the reference's sigmas, and a C2ST of those that are `tested`."""
    (means, widths), (centres, sigmas) = (
        moments(item.table(names), item.weights) for item in (chain, reference)
    )
    sizes = np.array([_effective_sizes(item, names) for item in (chain, reference)])
    shifts, ratios = (means - centres) / sigmas, widths / sigmas
    errors = np.sqrt(ratios**2 / sizes[0] + 1 / sizes[1])
    lines, column = [], max(map(len, names))
    for name, shift, error, ratio in zip(names, shifts, errors, ratios, strict=True):
        lines.append(
            f"{name:<{column}} shift {shift:+.2f} +/- {error:.2f} sigma, width x {ratio:.2f}"
        )
    fewest = sizes[:, [names.index(name) for name in tested]].min(axis=1)
    return [*lines, _two_sample_test(chain, reference, tested, fewest)]


def _two_sample_test(
    chain: ChainSamples, reference: ChainSamples, names: list[str], sizes: Array
) -> str:
    worth = f"the chains are worth {sizes[0]:.0f} and {sizes[1]:.0f} independent samples"
    if sizes.min() < FEWEST_ROWS:
        return f"No C2ST: {worth}, and it needs {FEWEST_ROWS}."
    try:
        score = c2st(_equally_weighted(chain, names), _equally_weighted(reference, names))
    except SbiError as error:
        return str(error)
    dimensions = f"{len(names)} dimension{'s' * (len(names) > 1)}"
    return f"C2ST = {score:.3f} in {dimensions} (0.5 if alike, 1 if apart); {worth}"


def _effective_sizes(chain: ChainSamples, names: list[str]) -> list[float]:
    times = (
        autocorrelation_time(chain.columns[name], chain.weights) if chain.is_markov else 1
        for name in names
    )
    return [float(effective_size(chain.weights)) / time for time in times]


def _equally_weighted(chain: ChainSamples, names: list[str]) -> Array:
    """A Markov chain keeps its order. A nested one climbs in likelihood, so it is shuffled."""
    rows = resample(chain.weights, round(float(effective_size(chain.weights))))
    return chain.table(names)[rows if chain.is_markov else generator(0).permutation(rows)]
