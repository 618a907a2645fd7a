"""The result of nested sampling."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array

if TYPE_CHECKING:
    from anesthetic import NestedSamples

# anesthetic drops points of zero likelihood, and with them the volume that they stand for.
_NEARLY_LOG_ZERO = -1e29


@dataclass(frozen=True)
class NestedRun:
    """The evidence and the n points of nested sampling, in order of rising likelihood.

    Logarithms are natural.

    Attributes
    ----------
    names
        Of the d parameters.
    theta
        The points, of shape (n, d), in the parameters' own units.
    log_likelihood
        At each point, of shape (n,).
    log_likelihood_birth
        The contour within which each point was drawn, of shape (n,): -inf for the prior.
    log_weights
        Of shape (n,). The posterior weights ``exp(log_weights)`` sum to one.
    log_z, log_z_error
        ln Z and its standard error, by bridge sampling or the sum below, whichever is sharper.
    quadrature_log_z, quadrature_log_z_error
        The same, by the classic sum over the points.
    excluded
        The m draws from the prior that had zero likelihood, of shape (m, d).
    evaluations
        At how many points the likelihood was evaluated.
    """

    names: list[str]
    theta: Array
    log_likelihood: Array
    log_likelihood_birth: Array
    log_weights: Array
    log_z: float
    log_z_error: float
    quadrature_log_z: float
    quadrature_log_z_error: float
    excluded: Array
    evaluations: int

    def to_anesthetic(self) -> NestedSamples:
        """Convert the run for anesthetic's plots and statistics.

        Returns
        -------
        anesthetic.NestedSamples
            The excluded points and then the others, with a column for each of `names`. anesthetic
            sums over the points, so its evidence is `quadrature_log_z`.
        """
        from anesthetic import NestedSamples

        before = (len(self.excluded), 0)
        return NestedSamples(
            np.vstack([self.excluded, self.theta]),
            columns=self.names,
            logL=np.pad(self.log_likelihood, before, constant_values=_NEARLY_LOG_ZERO),
            logL_birth=np.pad(self.log_likelihood_birth, before, constant_values=-np.inf),
        )
