"""Write a posterior as a CosmoSIS chain, and in the form that GetDist and anesthetic read."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler import __version__
from sbi_sampler.checks.reweighting import Reweighted
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.names import STORE_ID_KEY
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.storage.files import replacing, write_error
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.output.output_guard import GETDIST, VERIFIED, PendingChain
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.model.model import MODEL
from sbi_sampler.report.constraints import constraints_table
from sbi_sampler.report.labels import latex_label, short_names

log = logging.getLogger(__name__)

COLUMNS = [("prior", float), ("like", float), ("post", float), ("weight", float)]
_BLINDING_LINES = 250  # as in CosmoSIS's own header
_NOT_IN_THE_HEADER = ("simulations", "device", "stage", "time_limit", "setup_wait", "report")


class ChainWriter:
    """`output` is CosmoSIS's, with the columns `names` and then `COLUMNS`."""

    def __init__(
        self, output: Any, names: list[str], settings: SamplerSettings, pending: PendingChain | None
    ) -> None:
        self._output, self._pending, self._blind = output, pending, settings.blind
        self._names = [name.lower() for name in names]
        self.add_metadata(_settings_metadata(settings))

    def add_metadata(self, metadata: Mapping[str, Any]) -> None:
        for key, value in metadata.items():
            self._output.metadata(key, value)

    def keep_columns(self, count: int) -> None:
        """Of `names`, before anything is written."""
        while len(self._names) > count:
            self._names.pop()
            self._output.del_column(len(self._names))

    def write(
        self,
        posterior: Posterior,
        store_id: str,
        truth: dict[str, float],
        pipeline_prior: Callable[[Array], float] | None = None,
    ) -> Array:
        """Write every file, log the constraints, and return the log-posterior of each sample."""
        names, prior, pending = self._names, posterior.target.prior, self._pending
        rows, truth = _rows(prior, posterior, pipeline_prior), {} if self._blind else truth
        self.add_metadata(_result_metadata(posterior, store_id, names[len(prior) :], truth))
        try:
            for row in rows:  # FITS output needs NumPy's own scalars
                self._output.parameters(row)
            for key, value in _evidence_metadata(posterior).items():
                self._output.final(key, value)  # where CosmoSIS's nested samplers put it
            self._output.flush()
            if pending:
                pending.make_way_for(store_id)
                _write_getdist(pending.folder / GETDIST, names, rows, prior, blind=self._blind)
                self._write_verified(pending.folder / VERIFIED, posterior, pipeline_prior)
                origin = replace(posterior.model.origin, store_id=store_id)
                replace(posterior.model, origin=origin).save(pending.folder / MODEL)
                pending.store_id = store_id
        except OSError as error:
            raise write_error(pending.folder if pending else Path(), error) from None
        if not self._blind:
            for line in constraints_table(names, rows[:, : len(names)], truth=truth):
                log.info(line)
        for line in _findings(posterior):
            log.info(line)
        return rows[:, -2]

    def _write_verified(
        self, root: Path, posterior: Posterior, pipeline_prior: Callable[[Array], float] | None
    ) -> None:
        for earlier in root.parent.glob(f"{root.name}.*"):
            earlier.unlink()
        if exact := posterior.verified:
            rows = _rows(posterior.model.prior, exact, pipeline_prior)
            rows[:, -1] = exact.weights * len(rows)
            rows = rows[np.isfinite(exact.log_likelihood)]
            _write_getdist(root, self._names, rows, posterior.model.prior, blind=self._blind)


def _settings_metadata(settings: SamplerSettings) -> dict[str, Any]:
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


def _result_metadata(
    posterior: Posterior, store_id: str, derived: list[str], truth: dict[str, float]
) -> dict[str, Any]:
    errors = zip(derived, posterior.derived_errors, strict=True)
    return {
        STORE_ID_KEY: store_id,
        "simulations": posterior.simulations,
        "failures": posterior.failures,
        "converged": posterior.converged,
        "trusted": posterior.trusted,
        "verdict": posterior.verdict,
        **{f"check:{check.name}": str(check) for check in posterior.diagnostics.checks},
        **{name: f"{value:.3g}" for name, value in posterior.figures.items()},
        **_verified_metadata(posterior.verified),
        **{f"error:{name}": f"{error:.2g}" for name, error in errors},
        **{f"truth:{name}": value for name, value in truth.items()},
    }


def _verified_metadata(exact: Reweighted | None) -> dict[str, float]:
    names = ("effective_size", "log_z", "log_z_error")
    return {f"verified_{name}": round(getattr(exact, name), 4) for name in names if exact}


def _evidence_metadata(posterior: Posterior) -> dict[str, Any]:
    if (evidence := posterior.evidence) is None:
        return {}
    names = ("log_z", "log_z_error", "mean_log_like", "kl_divergence", "dimensionality")
    return {name: round(getattr(evidence, name), 4) for name in names} | {"log_z_of": evidence.of}


def _findings(posterior: Posterior) -> Iterator[str]:
    if posterior.evidence:
        yield str(posterior.evidence)
    if exact := posterior.verified:
        yield f"ln Z of the exact likelihood: {exact.log_z:.2f} +/- {exact.log_z_error:.2f}"
    yield from (f"{name} {value:.3g}" for name, value in posterior.figures.items())
    yield from (f"{check.name} check {check}" for check in posterior.diagnostics.checks)


def _rows(
    prior: Prior, draws: Posterior | Reweighted, pipeline_prior: Callable[[Array], float] | None
) -> Array:
    """The parameters, the extra outputs and `COLUMNS`."""
    samples, like = draws.samples, draws.log_likelihood
    log_prior = prior.log_prob(samples)
    if pipeline_prior:  # CosmoSIS does not normalise every prior, so take its constant
        log_prior += pipeline_prior(samples[0]) - log_prior[0]
    return np.column_stack(
        [samples, draws.derived, log_prior, like, log_prior + like, np.ones(len(like))]
    )


def _write_getdist(root: Path, names: list[str], rows: Array, prior: Prior, *, blind: bool) -> None:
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
