"""`method = linear`: a Bayesian linear-Gaussian model, fitted around each round's posterior."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.densities.linear_posterior import LinearDensity
from sbi_sampler.estimators.densities.local_lines import LocalLines
from sbi_sampler.estimators.regression.vector_model import principal_directions
from sbi_sampler.estimators.residuals.linearity import non_linearity, skewness
from sbi_sampler.methods.focus import Focus, remoteness
from sbi_sampler.methods.learner import Learned, Learner, excess_loss
from sbi_sampler.methods.summaries.draws import noisy, with_a_draw
from sbi_sampler.methods.summaries.scores import SummaryMemory
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.problem import DeclaredNoise
from sbi_sampler.simulation.table import Simulations, corrections, nearest_rows, varies

_SHARES = (1.0, 0.75, 0.5)
_MOST_KEPT_ROWS = 20_000  # in an amortised model, which fits a line for each observation
_EVIDENCE_DRAWS, _LEAST_EFFECTIVE_DRAWS = 50_000, 300


@dataclass(frozen=True)
class _Memory:
    """The `line` is meant to hold for the best-fitting `share` of fresh simulations."""

    summaries: SummaryMemory | None
    line: LinearDensity
    share: float


class LinearLearner(Learner):
    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        problem, prior, everything, memory = self.problem, self.problem.prior, data, None
        is_noise_free, data = isinstance(problem.noise, DeclaredNoise), with_a_draw(problem, data)
        is_amortised = self.settings.mode == "amortised"
        # With no noise to estimate, a long vector costs no accuracy.
        is_whole = is_noise_free and not (problem.compression.keep or self.summariser.derivatives)
        if is_whole:
            summary, lost = self._moving_directions(data, remoteness(focus, data.theta))
            draws, stands_for = summary(data.draws), "data"
        else:
            summaries = self.summariser(data, focus, focus.memory.summaries if focus else None)
            summary, data, draws = summaries.linear, summaries.data, summaries.draws
            stands_for, memory = summaries.stand_for, summaries.memory
        if is_amortised:
            data, draws = data.take(slice(_MOST_KEPT_ROWS)), draws[:_MOST_KEPT_ROWS]
        lines = LocalLines(prior, data.theta, draws, is_noise_free)
        if is_amortised:
            rows = lines.rows_near(summary(problem.observation))
        else:
            rows = _rows_in_focus(lines, remoteness(focus, data.theta))
        x, line = lines.x, lines.line_through(rows)
        density = lines if is_amortised else line
        if is_whole:
            likelihood = Likelihood(summary, density, summary(problem.observation), lost)
        else:
            likelihood = summaries.likelihood(density, problem.observation)

        figures = {
            "non_linearity": non_linearity(x[rows], draws[rows], is_noise_free=is_noise_free)
        }
        if not is_noise_free:
            white = line.fit.residuals(draws[rows, 0], data.theta[rows])
            figures["noise_skewness"] = skewness(white)
        learned = Learned(
            likelihood,
            _Memory(memory, line, len(rows) / len(x) / 2 if is_amortised else 0.5),
            expected_loss=draws.shape[2] * np.log(2 * np.pi * np.e) / 2 - line.fit.log_jacobian,
            normalised_for=stands_for,
            log_error=_log_error(figures, draws[rows].shape, len(prior)),
            figures=figures,
        )
        if problem.declared and not is_whole:  # its evidence is the whole vector's
            return learned
        added = corrections(everything) if is_whole else everything.other_terms
        return replace(learned, evidence=_evidence(learned, everything, added, rng))

    def surprise(self, learned: Learned, fresh: Simulations, rng: np.random.Generator) -> float:
        fits, memory = learned.likelihood(fresh.theta), learned.memory
        fresh = with_a_draw(self.problem, fresh.take(fits >= np.quantile(fits, 1 - memory.share)))
        found = noisy(self.problem, learned.likelihood.summary(fresh.draws[:, :1]), rng)
        return excess_loss(memory.line.log_prob(found[:, 0], fresh.theta), learned.expected_loss)

    def _moving_directions(self, data: Simulations, far: Array) -> tuple[LinearSummary, float]:
        """Components with unit noise, and what turns their density into -chi2 / 2 of the whole."""
        problem, noise = self.problem, self.problem.gaussian
        assert noise is not None
        centre, axes = principal_directions(noise.whiten(data.theory), far, len(problem.prior))
        offset = noise.whiten(problem.observation) - centre
        inside = axes @ offset
        lost = (inside @ inside - offset @ offset + len(axes) * np.log(2 * np.pi)) / 2
        return LinearSummary(noise.weights_for(axes), problem.observation, inside), float(lost)


def _evidence(
    learned: Learned, data: Simulations, added: Array, rng: np.random.Generator
) -> Evidence | None:
    """None, which leaves it to the run, unless what is `added` to the line is a constant."""
    assert learned.normalised_for
    likelihood, line = learned.likelihood, learned.memory.line
    total = likelihood(data.theta) + added
    if varies(corrections(data), total):
        return None
    theta, log_weights = line.weighted_draws(likelihood.observed, _EVIDENCE_DRAWS, rng)
    if not np.isfinite(log_weights).any():
        return None
    weights, constant = special.softmax(log_weights), added[np.argmax(total)]
    if (variance := np.sum(weights**2)) > 1 / _LEAST_EFFECTIVE_DRAWS:
        return None
    log_z = line.envelope_log_evidence(likelihood.observed) + likelihood.offset + constant
    values = likelihood(theta) + constant
    return Evidence(
        float(log_z + special.logsumexp(log_weights) - np.log(len(weights))),
        float(np.sqrt(variance + learned.log_error**2)),
        float(weights @ values),
        float(2 * weights @ (values - weights @ values) ** 2),
        learned.normalised_for,
    )


def _rows_in_focus(lines: LocalLines, far: Array) -> Array:
    order, total = np.argsort(far, kind="stable"), len(far)
    if not far.any():
        return order
    counts = {min(max(round(share * total), lines.least_rows), total) for share in _SHARES}
    return lines.best_rows(order, counts, len(nearest_rows(far, len(lines.prior))))


def _log_error(figures: dict[str, float], shape: tuple[int, ...], parameters: int) -> float:
    """From the curvature and skew that the model lacks, and the numbers that noise has blurred."""
    variance = figures["non_linearity"] ** 2
    if "noise_skewness" in figures:
        rows, draws, size = shape
        variance += figures["noise_skewness"] ** 2 / 6
        variance += size * (parameters + 1 + (size + 1) / 2) / (rows * draws)
    return float(np.sqrt(variance))
