"""The evidence against exact values, and the checks' false alarms, power and time."""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from scipy import special

from benchmarks import runs
from sbi_sampler import infer
from sbi_sampler.checks.calibration import Calibration
from sbi_sampler.core.linalg import symmetric_power
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.densities.density import Density
from sbi_sampler.inference import finish
from sbi_sampler.inference.checking.calibration import calibrate, mock_posteriors
from sbi_sampler.inference.checking.diagnosis import Findings, diagnose
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.simulation.problem import Problem

sys.path.insert(0, str(runs.STANDIN))

GAUSSIAN_CASES = ("paper_mock", "noisy_mock", "far_mock", "real_data")
HEALTHY_RUNS = 20


def evidence() -> Iterator[bool]:
    rows = [(case, "gaussian", 400, 0.2) for case in GAUSSIAN_CASES]
    for case, ini, budget, target in [*rows, ("skewed", "skewed", 11_000, 0.5)]:
        options = [f"standin.case={runs.case_file(case)}", f"sbi.simulations={budget}"]
        chain, _ = runs.cosmosis(
            f"evidence-{case}", runs.STANDIN / f"{ini}.ini", *runs.SBI, *options
        )
        exact = np.load(runs.case_file(case))
        log_z, error, kl = (
            float(runs.metadata(chain, key)) for key in ("log_z", "log_z_error", "kl_divergence")
        )
        details = (
            f"ln Z {log_z:.2f} +/- {error:.2f}, exact {exact['log_evidence']:.2f}; KL {kl:.2f}"
        )
        details += f", exact {exact['kl']:.2f}" if "kl" in exact else ""
        details += f"; {runs.score(chain, runs.case_file(case))}; {runs.metadata(chain, 'verdict')}"
        yield runs.report(f"{case}, error", abs(log_z - exact["log_evidence"]), target, details)


@dataclass(frozen=True)
class Run:
    problem: Problem
    findings: Findings
    posterior: Posterior | None = None


def standin_run(seed: int, kind: str, systematic: float = 0.0, **options) -> Run:
    """A new mock cosmology and new noise for each seed. `systematic` is added to xi+."""
    from cosmosis.runtime.pipeline import LikelihoodPipeline
    from kids_skewed import Simulator
    from kids_standin import Theory

    from sbi_sampler.cosmosis.pipeline.priors import pipeline_prior

    with mock.patch.dict("os.environ", STANDIN=str(runs.STANDIN)):
        prior = pipeline_prior(LikelihoodPipeline(str(runs.STANDIN / "gaussian.ini"), load=False))
    rng, theory = np.random.default_rng(1000 + seed), Theory()
    truth = prior.from_normal(rng.standard_normal((1, len(prior))))
    covariance = np.load(runs.STANDIN / "covariance.npy")
    if kind == "skewed":
        box = Simulator(np.load(runs.case_file("skewed")))

        def simulator(theta, rng):
            return box.draw(np.atleast_2d(theta), rng.standard_normal((1, len(box.data))))[0]

        data = simulator(truth, rng)
    else:

        def simulator(theta, rng):
            return theory(theta[None])[0]

        data = theory(truth)[0] + np.linalg.cholesky(covariance) @ rng.standard_normal(270)
        data[:135] += systematic
        options |= {"covariance": covariance, "noise_draws": 1 if kind == "one draw" else None}
    with mock.patch.object(finish, "diagnose", wraps=diagnose) as spy:
        posterior = infer(prior, simulator, data, seed=seed, **options)
    return Run(*spy.call_args.args[:2], posterior)


def spoiled_calibration(run: Run, seed: int) -> dict[str, bool]:
    """Whether calibration flags the run's own mock posteriors, once they are spoiled."""
    rng, names = np.random.default_rng(seed), run.problem.prior.names
    found = mock_posteriors(run.problem, run.findings.tested, run.findings.fresh, rng)
    if found is None:
        return {}
    draws, references, groups = found
    mean = np.einsum("od,odk->ok", draws.weights, draws.points)[:, None]
    sigma = np.einsum("od,odk->ok", draws.weights, (draws.points - mean) ** 2)[:, None] ** 0.5
    spoiled = {
        "20% too narrow": mean + 0.8 * (draws.points - mean),
        "one parameter biased": draws.points + 0.5 * sigma * np.eye(len(names))[seed % len(names)],
    }
    flagged = {}
    for fault, points in spoiled.items():
        points[:, 0] = draws.points[:, 0]
        calibration = Calibration.of(replace(draws, points=points), references, groups, rng)
        flagged[f"{fault}, by calibration"] = calibration.check(names).passed is False
    return flagged


@dataclass(frozen=True)
class Tilted:
    density: Density
    tilt: BatchFunction

    def log_prob(self, summaries, theta):
        return self.density.log_prob(summaries, theta) + self.tilt(theta)


def spoiled_verdict(run: Run, seed: int) -> dict[str, bool]:
    """Whether any check flags the least change to the likelihood that would give each fault."""
    findings, samples = run.findings, run.findings.final.posterior.theta
    centre, index = samples.mean(axis=0), seed % samples.shape[1]
    whitening = symmetric_power(np.cov(samples.T), -0.5)
    tilts = {
        "20% too narrow": lambda t: (1 - 0.8**-2) * np.sum(((t - centre) @ whitening) ** 2, 1) / 2,
        "one parameter biased": lambda t: 0.5 * (t - centre)[:, index] / samples[:, index].std(),
    }

    def spoiled(estimate, tilt):
        model, draws = estimate.model, estimate.posterior
        likelihood = replace(model.likelihood, density=Tilted(model.likelihood.density, tilt))
        weights = special.softmax(tilt(draws.theta))
        rows = np.random.default_rng(seed).choice(len(weights), len(weights), p=weights)
        model = replace(model, likelihood=likelihood)
        return replace(estimate, model=model, posterior=draws.take(rows))

    flagged = {}
    for fault, tilt in tilts.items():
        final = spoiled(findings.final, tilt)
        whole = final if findings.whole is findings.final else findings.whole
        changed = replace(findings, tested=spoiled(findings.tested, tilt), final=final, whole=whole)
        checks = diagnose(run.problem, changed, np.random.default_rng(seed), is_amortised=False)
        flagged[f"{fault}, by any check"] = bool(checks.failed)
    return flagged


def healthy(kind: str = "gaussian", count: int = HEALTHY_RUNS) -> Iterator[bool]:
    alarms, caught = 0, []
    for seed in range(count):
        run = standin_run(seed, kind)
        caught.append(spoiled_calibration(run, seed) | spoiled_verdict(run, seed))
        alarms += not run.posterior.trusted
        missed = [fault for fault, flagged in caught[-1].items() if not flagged]
        print(f"  {seed}: {run.posterior.verdict} Missed: {missed}", flush=True)
    for fault in max(caught, key=len):
        print(f"{kind}: {fault} flagged in {sum(c.get(fault, 0) for c in caught)} of {count}")
    started = time.process_time()
    calibrate(run.problem, run.findings.tested, run.findings.fresh, np.random.default_rng(0))
    yield runs.report(f"{kind}: CPU-s to calibrate", time.process_time() - started, 30)
    yield runs.report(f"{kind}: of {count} healthy runs, flagged", alarms, 1)


def faulty() -> Iterator[bool]:
    for label, changes in {
        "undertrained, with 100 simulations": {"simulations": 100},
        "5e-6 added to xi+": {"systematic": 5e-6},
    }.items():
        verdicts = [standin_run(seed, "gaussian", **changes).posterior for seed in range(3)]
        missed = sum(posterior.trusted for posterior in verdicts)
        yield runs.report(f"{label}: missed of 3", missed, 0, verdicts[0].verdict)


PARTS = {
    "evidence": evidence,
    "healthy": healthy,
    "faulty": faulty,
    "one_draw": lambda: healthy("one draw", 5),
    "skewed": lambda: healthy("skewed", 8),
}


def main(parts: Sequence[str] = ()) -> int:
    results = [met for part in parts or PARTS for met in PARTS[part]()]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
