"""The map-level simulator: `python -m benchmarks.maps [PART ...] [SECTION.OPTION=VALUE ...]`.

Options go to the runs of the sampler. The baseline of `speed` needs healpy's data files, which
healpy downloads unless HEALPY_DATAPATH holds them.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from astropy.io import fits

import sbi_sampler
from benchmarks import map_checks, runs
from benchmarks.map_checks import MOCK, REAL, Realisations
from sbi_sampler.core.arrays import Array
from sbi_sampler.core.names import run_folder_of
from sbi_sampler.cosmosis.maps.shells_module import read_shells
from sbi_sampler.cosmosis.pipeline.priors import pipeline_prior
from sbi_sampler.report.record import RunRecord
from sbi_sampler.runs.recorded_run import recorded_run
from tests.maps.galaxies import NAMES, galaxies_on

FOLDER = runs.RESULTS / "maps"
S8, OMEGA_M = "cosmological_parameters--s_8", "cosmological_parameters--omega_m"

_SPECTRA_ONLY = (
    "pipeline.modules=camb source_nz nz_shifts matter_shells shear_maps pseudo_cl map_vector",
    "map_vector.statistics=pseudo_cl",
)
_ROWS = 20_000_000


def speed() -> list[bool]:
    """One realisation with its band powers, through the modules, against plain GLASS."""
    mock, count = Realisations(MOCK, *_SPECTRA_ONLY), 50
    kept = mock.costly(mock.start)
    # The baseline's own shell spectra take CAMB minutes, and are not what is timed.
    own = read_shells(kept).spectra_up_to(1024)
    pairs = [own[i] * (i == j) for i in range(len(own)) for j in range(i, -1, -1)]
    np.save(FOLDER / "shells.npy", pairs)
    baseline = [sys.executable, runs.SHARED / "glass_baseline.py", 512, FOLDER / "shells.npy"]
    runs.measure(baseline, FOLDER / "glass.txt", {"OMP_NUM_THREADS": "1"})
    glass = float((FOLDER / "glass.txt").read_text().split("route B")[1].split()[0])
    next(mock.draws(kept, range(1)))
    started = time.process_time()
    mock.vectors(kept, range(count), ("pseudo_cl",))
    ours = (time.process_time() - started) / count
    mock.simulator(mock.start * 0.99)
    costly = time.process_time() - started - count * ours
    details = f"GLASS {glass:.1f}, so {glass / ours:.0f} times faster; a cosmology {costly:.2f}"
    return [runs.report("CPU-seconds a realisation", ours, glass / 100, details)]


def catalogue() -> list[bool]:
    mock, rng = Realisations(MOCK), np.random.default_rng(0)
    geometry, footprint = mock.source.survey.geometry, mock.source.footprint
    shear = mock.simulator(mock.start).true_shear(rng)
    record = np.dtype(list(zip(NAMES, [">f8", ">f8", ">f4", ">f4", ">f4", ">i2"], strict=True)))
    rows = np.rec.fromarrays(
        galaxies_on(shear, geometry, footprint, 10**6, 0.27, rng), dtype=record
    )
    header, path = fits.BinTableHDU(rows[:1].copy()).header, FOLDER / "catalogue.fits"
    header["NAXIS2"] = _ROWS
    path.unlink(missing_ok=True)
    with fits.StreamingHDU(path, header) as stream:
        for done in range(0, _ROWS, len(rows)):
            stream.write(rows[: _ROWS - done].view(np.uint8))
    command = ["cosmosis-sbi", "measure", MOCK, path, "-o", FOLDER / "observed.npz"]
    usage = runs.measure(command, FOLDER / "measure.txt")
    path.unlink()
    return [runs.report(f"{_ROWS:,} rows, GB", usage.gigabytes, 2, str(usage))]


def mock(*options: str) -> list[bool]:
    record, usage = _run("mock", MOCK, "sbi.report=T", *options)
    assert record.result
    met = [
        record.result.trusted,
        runs.report("mock, minutes", usage.seconds / 60, 20),
        runs.report("mock, GB a process", usage.gigabytes, 4),
    ]
    if not (found := record.result.diagnostics.calibration):
        return [*met, False]
    inside = np.mean(found.coverage < 0.68)
    limit = 2 * np.sqrt(0.68 * 0.32 / found.independent_count(found.coverage))
    details = f"{inside:.0%} of {len(found.groups)} mocks from {len(set(found.groups))} cosmologies"
    return [*met, runs.report("mock, error of the 68% rate", abs(inside - 0.68), limit, details)]


def gaussian(*options: str) -> list[bool]:
    """Gaussian fields and spectra, against a Gaussian likelihood with the analytic covariance."""
    plain = [*_SPECTRA_ONLY, "shear_maps.fields=gaussian"]
    plain += [f"pipeline.{kind}=ini/paper_{kind}.ini" for kind in ("values", "priors")]
    record, _ = _run("gaussian", MOCK, *plain, *options)
    assert record.chain and record.result and record.result.diagnostics.fit
    model = Realisations(MOCK, *plain)
    truth = np.array([record.truth[name] for name in record.parameters])
    covariance = model.spectra.gaussian_covariance(model.simulator(truth, None).mean_spectra())
    exact = _gaussian_posterior(model, record.result.diagnostics.fit.observation, covariance)
    ours = record.chain.table[:, : record.chain.varied]
    ours, exact = (np.c_[theta, _s8_and_omega_m(theta, record)] for theta in (ours, exact))
    shifts = (ours.mean(axis=0) - exact.mean(axis=0)) / exact.std(axis=0)
    widths = 100 * (ours.std(axis=0) / exact.std(axis=0) - 1)
    return [
        runs.report("gaussian, worst mean in sigma", abs(shifts).max(), 0.2, str(shifts.round(2))),
        runs.report("gaussian, worst width in %", abs(widths).max(), 10, str(widths.round())),
    ]


def real(*options: str) -> list[bool]:
    """The measured band powers, and a Gaussian likelihood with their published covariance."""
    record, _ = _run("real", REAL, "sbi.report=T", *options)
    assert record.result and record.result.diagnostics.fit
    data, covariance = record.result.diagnostics.fit.observation, map_checks.published_covariance()
    s8 = _s8_and_omega_m(_gaussian_posterior(Realisations(REAL), data, covariance), record)[:, 0]
    print(f"real, with the published covariance: S8 = {s8.mean():.3f} +/- {s8.std():.3f}")
    return [record.result.trusted]


def _run(name: str, ini: str, *options: str) -> tuple[RunRecord, runs.Usage]:
    cores = min(os.process_cpu_count() or 1, 2)
    flags = ["--smp", "2"] if cores == 2 else []
    chain, usage = runs.cosmosis(f"maps/{name}", Path(ini), *options, flags=flags)
    record = recorded_run(run_folder_of(chain), None)
    assert record.chain and record.result and record.attempts
    print(f"{name}: {record.attempts.finished} simulations on {cores} cores, {usage}")
    for column in (S8, OMEGA_M):
        values = record.chain.table[:, record.chain.names.index(column)]
        print(
            f"  {column} = {values.mean():.3f} +/- {values.std():.3f}", record.truth.get(column, "")
        )
    print(f"  {record.result.verdict}", flush=True)
    return record, usage


def _gaussian_posterior(model: Realisations, data: Array, covariance: Array) -> Array:
    survey = model.source.survey

    def mean(theta: Array, rng: np.random.Generator) -> Array:
        spectra = read_shells(model.costly(theta)).shear_spectra(survey.geometry.highest_ell)
        return model.spectra.expectation(spectra).ravel()

    prior = pipeline_prior(model.pipeline)
    return sbi_sampler.infer(prior, mean, data, covariance=covariance).samples


def _s8_and_omega_m(theta: Array, record: RunRecord) -> Array:
    value = dict(zip((name.split("--")[1] for name in record.parameters), theta.T, strict=True))
    omega_m = (value["ombh2"] + value["omch2"] + 0.06 / 93.14) / value["h0"] ** 2
    return np.c_[value["sigma_8"] * np.sqrt(omega_m / 0.3), omega_m]


def main(arguments: Sequence[str]) -> int:
    options = [argument for argument in arguments if "=" in argument]
    parts: dict[str, Callable[[], list[bool]]] = {
        "spectra": map_checks.spectra,
        "published": map_checks.published,
        "skewness": map_checks.skewness,
        "projection": map_checks.projection,
        "speed": speed,
        "catalogue": catalogue,
        "gains": map_checks.gains,
        "no_gains": partial(map_checks.gains, "gaussian"),
        **{part.__name__: partial(part, *options) for part in (gaussian, real, mock)},
    }
    names = [argument for argument in arguments if "=" not in argument] or list(parts)
    if unknown := {*names} - {*parts}:
        sys.exit(f"No part {', '.join(unknown)}. Choose from: {', '.join(parts)}.")
    os.chdir(runs.ROOT)
    os.environ.setdefault("KIDS_DATA_DIR", str(runs.SHARED / "kids1000"))
    FOLDER.mkdir(parents=True, exist_ok=True)
    met = [result for name in names for result in parts[name]()]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
