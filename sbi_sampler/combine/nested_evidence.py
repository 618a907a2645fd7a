"""Nested sampling of a finished run."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from sbi_sampler.core.target import Target
from sbi_sampler.model.model import best_model
from sbi_sampler.model.other_terms import simulated_remoteness
from sbi_sampler.runs.named_run import NamedRun, RunLike
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.sampling.nested import sampler as nested

log = logging.getLogger(__name__)


def nested_sample(run: RunLike | Target, **options: Any) -> nested.NestedRun:
    """Sample a run's model, normalised as its stored evidence is, or any `Target`.

    `options` are `live_points`, `slices`, `bridge_draws`, `seed` and `device`.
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
    weights = np.exp(run.log_weights)
    mean = np.average(run.log_likelihood, weights=weights)
    variance = np.average((run.log_likelihood - mean) ** 2, weights=weights)
    return Evidence(run.log_z, run.log_z_error, float(mean), float(2 * variance), of)
