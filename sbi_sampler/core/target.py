"""What a sampler needs: a prior and a batched log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior

type BatchFunction = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Target:
    """A `traceable` log-likelihood also takes a float64 tensor, and XLA can compile it."""

    prior: Prior
    log_likelihood: BatchFunction
    traceable: bool = False
