"""Write a posterior as a CosmoSIS chain, and in the form that GetDist and anesthetic read."""

from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.report.labels import latex_label, short_names
from sbi_sampler.workflow.posterior import Posterior

COLUMNS = [("prior", float), ("like", float), ("post", float), ("weight", float)]


def chain_rows(pipeline: Any, posterior: Posterior) -> Array:
    """The parameters, the extra outputs and `COLUMNS`."""
    prior, samples, like = posterior.target.prior, posterior.samples, posterior.log_likelihood
    # CosmoSIS does not normalise every prior, so take its constant.
    log_prior = prior.log_prob(samples)
    log_prior += pipeline.prior(samples[0]) - log_prior[0]
    return np.column_stack(
        [samples, posterior.derived, log_prior, like, log_prior + like, np.ones(len(like))]
    )


def write_getdist(
    root: Path, names: list[str], varied: int, rows: Array, posterior: Posterior
) -> None:
    """`root.txt` with weight, -log(posterior) and the finite columns, and its two side files."""
    kept = [index for index in range(len(names)) if np.isfinite(rows[:, index]).all()]
    np.savetxt(f"{root}.txt", np.column_stack([rows[:, -1], -rows[:, -2], rows[:, kept]]), "%.12g")
    short, prior = short_names(names), posterior.target.prior
    lines = [f"{short[i]}{'*' * (i >= varied)}\t{latex_label(names[i])}\n" for i in kept]
    Path(f"{root}.paramnames").write_text("".join(lines))
    ranges = zip(short, prior.lower, prior.upper, strict=False)
    Path(f"{root}.ranges").write_text(
        "".join(f"{name} {low} {high}\n" for name, low, high in ranges)
    )
