"""Nested sampling of a finished run."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from sbi_sampler.core.linalg import moments
from sbi_sampler.core.target import Target
from sbi_sampler.model.model import best_model
from sbi_sampler.model.other_terms import simulated_remoteness
from sbi_sampler.runs.named_run import NamedRun, RunLike
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.sampling.nested import sampler as nested

log = logging.getLogger(__name__)


def nested_sample(run: RunLike | Target, **options: Any) -> nested.NestedRun:
    """Find the evidence and weighted posterior samples by nested slice sampling.

    Parameters
    ----------
    run
        A finished run (the path of its chain or .sbi folder, a `Model` or a `Posterior`), whose
        likelihood is normalised as its stored evidence is. Or any `Target`. It may have d = 1
        to 100 parameters.
    live_points : int, optional
        From max(50, 10 d) to 20,000, and by default max(500, 25 d). More find smaller modes.
    slices : int, optional
        How many make each new point: up to 10,000, and by default 3 d + 6. Raise it for a
        funnel or a thin ridge.
    bridge_draws : int, optional
        Further evaluations that sharpen ln Z: 0, or 1,000 to 1,000,000. The default is 40 for
        each live point.
    seed : int, default 0
        Fixes the result.
    device : {"auto", "cpu", "gpu"}, default "auto"
        Where TensorFlow runs the sampler.

    Returns
    -------
    NestedRun
        ln Z, its error and the weighted points. The error is the sampler's alone, and leaves
        out that of a learned likelihood.

    Raises
    ------
    SbiError
        If the run cannot be read, an option is out of range, or the likelihood is zero nearly
        everywhere.
    """
    if isinstance(run, Target):
        return nested.nested_sample(run, **options)
    named = NamedRun.of(run)
    model, origin, surplus = best_model(named.model), named.model.origin, 0.0
    if model.evidence is None:
        log.warning(f"The likelihood of {named.label}, and so ln Z, lacks an unknown constant.")
    elif origin.exact is None and len(origin.mismatch):
        surplus = float(origin.mismatch[np.argmin(simulated_remoteness(model))])
    correction = replace(model.correction, offset=model.correction.offset - surplus)
    return nested.nested_sample(replace(model, correction=correction).target, **options)


def evidence_of(run: nested.NestedRun, of: str) -> Evidence:
    """Its error is the sampler's alone."""
    mean, width = moments(run.log_likelihood, np.exp(run.log_weights))
    return Evidence(run.log_z, run.log_z_error, float(mean), float(2 * width**2), of)
