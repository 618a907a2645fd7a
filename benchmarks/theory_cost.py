"""Accuracy, smoothness and cost of the built-in theory chain, with the installed CAMB.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/theory_cost.py [PART ...]

Run it from the repository root. It reads ../shared/kids1000, and exits with 1 on a missed target.
"""

import argparse
import contextlib
import io
import os
import sys
import time
from pathlib import Path

import camb
import numpy as np
from cosmosis.runtime import Inifile, LikelihoodPipeline, logs

from sbi_sampler.core.arrays import Array

KIDS = Path("../shared/kids1000")
THEORY_MODULES = "camb source_nz nz_shifts shear_cl xipm twopoint_vector"
HIGH_ACCURACY = {"high_accuracy": "T", "kmax": "40.0", "nz": "30"}


class Chain:
    """The theory modules of a shipped pipeline."""

    def __init__(self, name: str, **camb_options: str) -> None:
        override = {("camb", key): value for key, value in camb_options.items()}
        override["pipeline", "modules"] = THEORY_MODULES
        with contextlib.redirect_stdout(io.StringIO()):
            self.pipeline = LikelihoodPipeline(Inifile(f"pipelines/{name}.ini", override=override))
        self.start = self.pipeline.start_vector()
        block = self.pipeline.run_parameters(self.start)
        self.cholesky = np.linalg.cholesky(block["data_vector", "xipm_covariance"])

    def __call__(self, theta: Array) -> Array:
        return self.pipeline.run_parameters(theta)["data_vector", "xipm_theory"]

    def chi2(self, difference: Array) -> float:
        return float(np.sum(np.linalg.solve(self.cholesky, difference) ** 2))


def report(label: str, value: float, target: float = np.inf) -> bool:
    verdict = f" (target {target:g}: {'met' if value <= target else 'MISSED'})"
    print(f"{label}: {value:.3g}{verdict if np.isfinite(target) else ''}", flush=True)
    return value <= target


def accuracy() -> bool:
    mock, real = Chain("kids1000_mock"), Chain("kids1000")
    csl, best = np.load(KIDS / "csl_vectors.npz"), np.load(KIDS / "kids_best_fit.npz")
    chi2 = [mock.chi2(mock(theta) - xi) for theta, xi in zip(csl["theta"], csl["xi"], strict=True)]
    uncut = np.r_[np.ones(135, dtype=bool), np.tile(np.arange(9) >= 3, 15)]
    results = [
        report("delta chi2 against CSL, fiducial", chi2[0], 0.02),
        report("delta chi2 against CSL, mock", chi2[1], 0.02),
        report("delta chi2 against CSL, median", float(np.median(chi2)), 0.05),
        report("delta chi2 against CSL, worst", max(chi2), 0.5),
        report(
            "delta chi2 against KiDS's best fit",
            real.chi2(real(best["theta"]) - best["xi"][uncut]),
            0.2,
        ),
    ]
    return all(results)


def convergence() -> bool:
    """Against CAMB's own accuracy, where the posterior under KiDS's prior is most extreme."""
    fast, slow = Chain("kids1000_kids_prior"), Chain("kids1000_kids_prior", **HIGH_ACCURACY)
    samples = np.load(KIDS / "kids_prior_posterior.npz")["samples"]
    for theta in samples[[samples[:, 0].argmax(), samples[:, 0].argmin(), samples[:, 2].argmin()]]:
        sigma_8, ombh2, omch2, _, h0 = theta[:5]
        omega_m = (ombh2 + omch2 + 0.06 / 93.14) / h0**2
        point = np.r_[sigma_8 * np.sqrt(omega_m / 0.3), theta[1:]]
        label = f"delta chi2 against high accuracy, sigma_8 {sigma_8:.2f}, Omega_m {omega_m:.2f}"
        report(label, fast.chi2(fast(point) - slow(point)))
    return True


def smoothness() -> bool:
    """Scatter about a quintic along omch2, the parameter that moves CAMB's wavenumbers most."""
    chain = Chain("kids1000_mock")
    step = np.linspace(-1, 1, 24)
    vectors = np.array([chain(chain.start + 0.03 * x * np.eye(12)[2]) for x in step])
    powers = np.vander(step, 6)
    residuals = vectors - powers @ np.linalg.lstsq(powers, vectors)[0]
    jitter = np.sqrt(np.mean([chain.chi2(residual) for residual in residuals]))
    return report("rms jitter of the whole vector, in sigma", jitter, 0.01)


def plain_camb(theta: Array) -> None:
    """One CAMB call at KiDS's settings, without the second pass that sets sigma_8."""
    _, ombh2, omch2, n_s, h0 = theta[:5]
    z = np.r_[np.linspace(0, 2, 100, endpoint=False), np.linspace(2, 6, 50)]
    parameters = camb.set_params(
        H0=100 * h0, ombh2=ombh2, omch2=omch2, ns=n_s, WantCls=False, halofit_version="mead"
    )
    parameters.set_matter_power(redshifts=z[::-1], kmax=20, nonlinear=True)
    camb.get_results(parameters).get_nonlinear_matter_power_spectrum()


def cost() -> bool:
    chain = Chain("kids1000_mock")
    seconds = []
    for theta in np.load(KIDS / "csl_vectors.npz")["theta"][:5]:
        started = time.process_time()
        chain(theta)
        between = time.process_time()
        plain_camb(theta)
        seconds.append([between - started, time.process_time() - between])
    ours, plain = np.mean(seconds, axis=0)
    report("CPU-seconds, whole chain", ours)
    report("CPU-seconds, plain CAMB", plain)
    return report("ratio", ours / plain, 0.25)


def main() -> int:
    parts = {part.__name__: part for part in (accuracy, convergence, smoothness, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part {min(unknown)}")
    os.environ["KIDS_DATA_DIR"] = str(KIDS)
    logs.set_verbosity("silent")
    print(f"CAMB {camb.__version__}")
    results = [parts[name]() for name in chosen]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
