"""What a sampler needs: a prior and a batched log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior

type BatchFunction = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Target:
    """A prior and a batched log-likelihood, which is all that a sampler needs.

    Parameters
    ----------
    prior
        The prior of d parameters. Its names give the order of the columns.
    log_likelihood
        Takes points of shape (n, d), in the parameters' own units, and gives their natural log-
        likelihoods, of shape (n,). A value that is not finite is a likelihood of zero.
    traceable
        Whether `log_likelihood` also takes a float64 TensorFlow tensor, and XLA can compile it.
        Nested sampling is then one program, which can stay on a GPU.
    """

    prior: Prior
    log_likelihood: BatchFunction
    traceable: bool = False
