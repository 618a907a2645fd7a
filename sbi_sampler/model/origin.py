"""What a model remembers of the run that made it."""

from dataclasses import dataclass, field

import numpy as np

from sbi_sampler.core.arrays import Array


@dataclass(frozen=True)
class Origin:
    """The run behind a model.

    `simulated` holds points that it learned from, and `exact` the pipeline's own log-likelihood at
    each, if that describes the noise. `is_portable` says that only the likelihood's summaries
    depend on the `observation`. `other_terms` and `mismatch` are each point's, as in `Outcome`, and
    `log_determinant` is that of the declared covariance.
    """

    method: str = ""
    mode: str = ""
    observation: Array = field(default_factory=lambda: np.empty(0))
    simulated: Array = field(default_factory=lambda: np.empty((0, 0)))
    exact: Array | None = None
    is_portable: bool = True
    is_trusted: bool = True
    store_id: str = ""
    other_terms: Array = field(default_factory=lambda: np.empty(0))
    mismatch: Array = field(default_factory=lambda: np.empty(0))
    log_determinant: float | None = None
