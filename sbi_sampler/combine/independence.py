"""Whether the likelihoods of two runs may be multiplied."""

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.runs.named_run import NamedRun

# Values with no more than this many digits, and the share of them that may agree by chance.
_COINCIDENCES = ((3, 0.2), (8, 0.0))


def require_independent(first: NamedRun, second: NamedRun) -> list[str]:
    """Refuses the same data twice, and returns any doubt that remains."""
    one, other = first.model.origin, second.model.origin
    if count := _shared_points(one.observation, other.observation):
        raise SbiError(
            f"{first.label} and {second.label} hold the same data: {count} observed values are "
            "in both. Only likelihoods of independent data can be multiplied."
        )
    if one.store_id and one.store_id == other.store_id:
        return [
            f"{first.label} and {second.label} come from one store. If they are two cuts of one "
            "observation, the covariance between them is ignored."
        ]
    return []


def _shared_points(first: Array, second: Array) -> int:
    if np.array_equal(first, second):
        return len(first)
    common = np.intersect1d(first, second)
    for digits, share in _COINCIDENCES:
        distinctive = sum(float(f"{value:.{digits}g}") != value for value in common)
        if distinctive > share * min(len(first), len(second)):
            return len(common)
    return 0
