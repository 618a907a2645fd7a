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
    """Points in order of likelihood, with weights that sum to one.

    `log_z` is the better of two estimates: bridge sampling's, and `quadrature_log_z`, which is the
    classic sum over the points. `excluded` holds the prior draws that had zero likelihood.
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
        """anesthetic sums over the points, so its evidence is `quadrature_log_z`."""
        from anesthetic import NestedSamples

        before = (len(self.excluded), 0)
        return NestedSamples(
            np.vstack([self.excluded, self.theta]),
            columns=self.names,
            logL=np.pad(self.log_likelihood, before, constant_values=_NEARLY_LOG_ZERO),
            logL_birth=np.pad(self.log_likelihood_birth, before, constant_values=-np.inf),
        )
