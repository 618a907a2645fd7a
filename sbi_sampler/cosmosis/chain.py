"""Write a posterior as a CosmoSIS chain, and in the form that GetDist and anesthetic read."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler import __version__
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.files import replacing
from sbi_sampler.core.priors import Prior
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.output_guard import STORE_ID_KEY
from sbi_sampler.report.labels import latex_label, short_names
from sbi_sampler.simulation.store import Store
from sbi_sampler.workflow.posterior import Posterior

COLUMNS = [("prior", float), ("like", float), ("post", float), ("weight", float)]
_BLINDING_LINES = 250  # as in CosmoSIS's own header
_NOT_IN_THE_HEADER = ("simulations", "device", "stage", "time_limit", "setup_wait")


def settings_metadata(settings: SamplerSettings) -> dict[str, Any]:
    """What shapes the result. `simulations` is left for the number that the run spends."""
    return {
        "sampler": "weighted_metropolis",  # the name under which cosmosis-postprocess reads it
        "sbi_version": __version__,
        **{
            name: value
            for name, value in asdict(settings).items()
            if value not in ("", None) and name not in _NOT_IN_THE_HEADER
        },
    }


def result_metadata(posterior: Posterior, store: Store, truth: dict[str, float]) -> dict[str, Any]:
    errors = zip(store.manifest["derived"], posterior.derived_errors, strict=True)
    return {
        STORE_ID_KEY: store.manifest["id"],
        "simulations": posterior.simulations,
        "failures": posterior.failures,
        "converged": posterior.converged,
        "verdict": posterior.verdict,
        **{f"error:{name}": f"{error:.2g}" for name, error in errors},
        **{f"truth:{name}": value for name, value in truth.items()},
    }


def chain_rows(pipeline: Any, posterior: Posterior) -> Array:
    """The parameters, the extra outputs and `COLUMNS`."""
    prior, samples, like = posterior.target.prior, posterior.samples, posterior.log_likelihood
    # CosmoSIS does not normalise every prior, so take its constant.
    log_prior = prior.log_prob(samples)
    log_prior += pipeline.prior(samples[0]) - log_prior[0]
    return np.column_stack(
        [samples, posterior.derived, log_prior, like, log_prior + like, np.ones(len(like))]
    )


def write_getdist(root: Path, names: list[str], rows: Array, prior: Prior, *, blind: bool) -> None:
    """`root.txt` with weight, -log(posterior) and the finite columns, and its two side files."""
    kept = [index for index in range(len(names)) if np.isfinite(rows[:, index]).all()]
    table = np.column_stack([rows[:, -1], -rows[:, -2], rows[:, kept]])
    with replacing(root.with_suffix(".txt")) as file:
        np.savetxt(file, table, "%.12g", header="\n" * _BLINDING_LINES * blind)
    short = short_names(names)
    ranges = zip(short, prior.lower, prior.upper, strict=False)
    for suffix, lines in {
        ".paramnames": [
            f"{short[i]}{'*' * (i >= len(prior))}\t{latex_label(names[i])}" for i in kept
        ],
        ".ranges": [f"{name} {low} {high}" for name, low, high in ranges],
    }.items():
        with replacing(root.with_suffix(suffix)) as file:
            file.write("".join(f"{line}\n" for line in lines).encode())
