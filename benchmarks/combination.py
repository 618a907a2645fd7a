"""Bayes factors, tension and the likelihood module, against exact answers.

`python -m benchmarks.combination [PART ...]`. Its runs are kept, and made only if absent.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cosmosis.runtime import Inifile, LikelihoodPipeline
from scipy import stats

import sbi_sampler
from benchmarks import runs
from sbi_sampler.combine.common_summaries import CommonSummaries
from sbi_sampler.combine.compare import stored_run
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import Settings
from sbi_sampler.core.target import Target
from sbi_sampler.model.support import SupportedLikelihood
from sbi_sampler.runs.named_run import named_runs
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.evidence import bridge_evidence

sys.dont_write_bytecode = True
sys.path.append(str(runs.STANDIN))
import kids_standin  # noqa: E402

from tests.toys import toy_long  # noqa: E402

PIPELINES = runs.ROOT / "pipelines"
ALIGNMENT = 6
PLANCK = stats.multivariate_normal(
    [0.3153, 0.832], np.outer([0.0073, 0.013], [0.0073, 0.013]) * [[1, 0.89], [0.89, 1]]
)
SEEDS = range(6)


def kept(name: str, ini: Path, *options: str) -> Path:
    chain = runs.RESULTS / f"combination-{name}" / "chain.txt"
    return chain if chain.exists() else runs.cosmosis(chain.parent.name, ini, *options)[0]


def shipped(name: str) -> Path:
    return kept(name, PIPELINES / f"{name}.ini")


class ExactKids:
    """The stand-in's likelihood of the real data."""

    def __init__(self) -> None:
        self.case = case = dict(np.load(runs.case_file("real_data")))
        self._theory, self._keep = kids_standin.Theory(str(case["binning"])), case["keep"]
        covariance = np.load(runs.STANDIN / "covariance.npy")[np.ix_(self._keep, self._keep)]
        self._whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        residuals = (self._theory(theta) - self.case["data"])[:, self._keep] @ self._whitening
        return -np.sum(residuals**2, axis=1) / 2


def planck(theta: np.ndarray) -> np.ndarray:
    return PLANCK.logpdf(np.column_stack(kids_standin.omega_m_and_s8(theta)))


def sampled(prior: Prior, log_likelihood):
    target, rng = Target(prior, log_likelihood), np.random.default_rng(0)
    start = smc.cool(target, smc.draw_from_prior(target, 1500, rng), 1.0, rng)
    draws = smc.independent_draws(target, start, 6000, rng)
    return bridge_evidence(target, draws, rng), draws.theta


def within_errors(label: str, value: float, error: float, exact: float) -> bool:
    details = f"{value:.2f} +/- {error:.2f} against {exact:.2f}"
    return runs.report(f"{label}, offset in errors", abs(value - exact) / error, 3, details)


def alignments() -> bool:
    print(result := sbi_sampler.compare(shipped("kids1000"), shipped("kids1000_no_ia")))
    kids, prior = ExactKids(), sbi_sampler.load(shipped("kids1000_no_ia")).prior
    without, _ = sampled(prior, lambda theta: kids(np.insert(theta, ALIGNMENT, 0.0, axis=1)))
    exact = kids.case["log_evidence"] - without.log_z
    return within_errors("ln B", result.log_bayes_factor, result.log_bayes_factor_error, exact)


def tension() -> bool:
    chains, started = (shipped("kids1000"), shipped("planck_s8")), time.process_time()
    print(result := sbi_sampler.tension(*chains))
    print(f"{time.process_time() - started:.0f} CPU-seconds; unsupported {result.unsupported}")
    kids, prior = ExactKids(), sbi_sampler.load(chains[0]).prior
    one, two = (sampled(prior, likelihood)[0] for likelihood in (kids, planck))
    both, rows = sampled(prior, lambda theta: kids(theta) + planck(theta))
    for label, theta in (("learned", result.samples), ("exact", rows)):
        s_8 = kids_standin.omega_m_and_s8(theta)[1]
        print(f"joint S8, {label}: {s_8.mean():.4f} +/- {s_8.std():.4f}")
    figures = {"log_z": result.log_r, "mean_log_like": result.log_s}
    exact = {n: getattr(both, n) - getattr(one, n) - getattr(two, n) for n in figures}
    figures["dimensionality"] = result.dimensionality
    exact["dimensionality"] = one.dimensionality + two.dimensionality - both.dimensionality
    met = [within_errors(n, each.value, each.error, exact[n]) for n, each in figures.items()]
    return all(met)


def support() -> bool:
    """How often the likelihood comes out over 3 too high, at draws from prior x L**power."""
    model, kids = sbi_sampler.load(shipped("kids1000")), ExactKids()
    supported, target = SupportedLikelihood(model), Target(model.prior, kids)
    rng, met = np.random.default_rng(0), []
    population = smc.draw_from_prior(target, 2000, rng)
    for power in (0, 0.01, 0.05, 0.15):
        theta = (population := smc.cool(target, population, power, rng)).theta
        (values, strain), exact = supported.with_strain(theta), population.log_likelihood
        bare = np.mean(model.log_likelihood(theta) > exact + 3)
        details = f"bare model {bare:.3f}; beyond the support {np.mean(strain > 1):.3f}"
        met.append(runs.report(f"power {power}", np.mean(values > exact + 3), 0.02, details))
    cut = np.mean(supported.with_strain(kids.case["samples"])[1] > 1)
    return runs.report("exact posterior beyond the support", cut, 0.002) and all(met)


def module() -> bool:
    """emcee's walkers start all over the prior."""
    ini, run = PIPELINES / "kids1000_and_planck.ini", shipped("kids1000")
    override = {("kids", "run"): str(run), ("pipeline", "modules"): "kids"}
    pipeline = LikelihoodPipeline(Inifile(str(ini), override=override))
    block, started = pipeline.build_starting_block(pipeline.start_vector()), time.process_time()
    for _ in range(1000):
        pipeline.modules[0].execute(block)
    is_quick = runs.report("CPU-milliseconds a call", time.process_time() - started, 2)

    options = f"kids.run={run}", "emcee.samples=1500", "emcee.random_start=T"
    rows = np.loadtxt(runs.cosmosis("combination-emcee", ini, *options)[0])[-48 * 500 :]
    s_8, strain = rows[:, 13], rows[:, 14]
    details = f"S8 = {s_8.mean():.4f} +/- {s_8.std():.4f}"
    return runs.report("rows beyond the support", np.mean(strain > 1), 0.01, details) and is_quick


def common_summaries() -> bool:
    """Two linear black boxes of 60 points, each with 900 simulations, for several observations."""
    (folder := runs.RESULTS / "combination-long").mkdir(parents=True, exist_ok=True)
    (folder / "values.ini").write_text("[p]\na = -5 0 5\nb = -5 0 5\n")
    (folder / "priors.ini").write_text("[p]\na = gaussian 0 1\nb = gaussian 0 1\n")
    (ini := folder / "long.ini").write_text(
        f"[pipeline]\nmodules = long\nvalues = {folder}/values.ini\npriors = {folder}/priors.ini\n"
        f"[long]\nfile = {toy_long.__file__}\nnoise = simulated\n[output]\nformat = text\n"
        "[runtime]\n[sbi]\nsimulations = 900\nsamples = 1000\nreport = F\n"
    )
    pulls, losses = [], []
    for seed in SEEDS:
        options = *runs.SBI, f"sbi.seed={seed}", f"long.data_seed={seed}"
        chains = [
            kept(f"{shape}-{seed}", ini, *options, f"long.shape={shape}")
            for shape in toy_long.SHAPES
        ]
        result = sbi_sampler.compare(*chains)
        summary = CommonSummaries(list(map(stored_run, named_runs(chains))), Settings())
        exact, whole = toy_long.log_bayes_factor(seed, summary), toy_long.log_bayes_factor(seed)
        value, error = result.log_bayes_factor, result.log_bayes_factor_error
        print(
            f"ln B = {value:.2f} +/- {error:.2f}; exactly {exact:.2f}, or {whole:.2f} uncompressed"
        )
        pulls.append((value - exact) / error)
        losses.append(exact - whole)
    details = f"compression changes ln B by {np.sqrt(np.mean(np.square(losses))):.2f} rms"
    return runs.report("rms offset in errors", np.sqrt(np.mean(np.square(pulls))), 2, details)


PARTS = {part.__name__: part for part in (alignments, tension, support, module, common_summaries)}


def main(names: Sequence[str] = ()) -> int:
    met = [PARTS[name]() for name in names or PARTS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
