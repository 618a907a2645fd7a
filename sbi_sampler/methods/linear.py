"""`method = linear`: a Bayesian linear-Gaussian model, fitted around each round's posterior."""

from dataclasses import replace

import numpy as np
from scipy import special

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.densities.linear_posterior import LinearDensity
from sbi_sampler.estimators.densities.local_lines import LocalLines
from sbi_sampler.estimators.regression.vector_model import principal_directions
from sbi_sampler.estimators.residuals.linearity import non_linearity, skewness
from sbi_sampler.execution.campaign import Campaign
from sbi_sampler.methods.learner import Focus, Learned, excess_loss, remoteness
from sbi_sampler.methods.schedule import choose_schedule
from sbi_sampler.methods.summaries.draws import noisy, summariser_for, with_a_draw
from sbi_sampler.sampling.evidence import Evidence
from sbi_sampler.simulation.compression import LinearSummary
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations, corrections, nearest_rows, varies

_SHARES = (1.0, 0.75, 0.5)
_MOST_KEPT_ROWS = 20_000  # in an amortised model, which fits a line for each observation
_EVIDENCE_DRAWS, _LEAST_EFFECTIVE_DRAWS = 50_000, 300


class LinearLearner:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._summariser = problem, summariser_for(problem, settings)
        # With no noise to estimate, a long vector costs no accuracy.
        self._is_whole = not (
            problem.draws or problem.compression.keep or settings.compression == "fixed"
        )
        self.schedule = choose_schedule(
            problem, settings, differentiates=self._summariser.differentiates
        )
        self._is_amortised = settings.mode == "amortised"
        self._campaign: Campaign | None = None

    def prepare(self, round_number: int, focus: Focus | None, campaign: Campaign) -> None:
        spare = self.schedule.least if round_number == 0 else 0
        self._summariser.prepare(round_number, focus, campaign, spare)
        self._campaign = campaign

    def fit(self, data: Simulations, focus: Focus | None, rng: np.random.Generator) -> Learned:
        problem, prior, everything = self._problem, self._problem.prior, data
        is_noise_free, data = problem.draws == 0, with_a_draw(problem, data)
        if self._is_whole:
            summary, lost = self._moving_directions(data, remoteness(focus, data.theta))
            draws, stands_for = summary(data.draws), "data"
        else:
            summaries = self._summariser(data, focus)
            summary, data, draws = summaries.linear, summaries.data, summaries.draws
            stands_for = summaries.stand_for

        if self._is_amortised:
            data, draws = data.take(slice(_MOST_KEPT_ROWS)), draws[:_MOST_KEPT_ROWS]
        lines = LocalLines(prior, data.theta, draws, is_noise_free)
        if self._is_amortised:
            rows = lines.rows_near(summary(problem.observation))
        else:
            rows = _rows_in_focus(lines, remoteness(focus, data.theta))
        x, line = lines.x, lines.line_through(rows)
        density = lines if self._is_amortised else line
        tested_share = len(rows) / len(x) / 2 if self._is_amortised else 0.5
        if self._is_whole:
            likelihood = Likelihood(summary, density, summary(problem.observation), lost)
        else:
            likelihood = summaries.likelihood(density, problem.observation)

        figures = {
            "non_linearity": non_linearity(x[rows], draws[rows], is_noise_free=is_noise_free)
        }
        if not is_noise_free:
            white = line.fit.residuals(draws[rows, 0], data.theta[rows])
            figures["noise_skewness"] = skewness(white)
        error, seed = _log_error(figures, draws[rows].shape, len(prior)), rng.integers(2**63)
        expected_loss = draws.shape[2] * np.log(2 * np.pi * np.e) / 2 - line.fit.log_jacobian

        def surprise(fresh: Simulations) -> float:
            # The line is meant to hold only near the posterior.
            fits = likelihood(fresh.theta)
            fresh = with_a_draw(problem, fresh.take(fits >= np.quantile(fits, 1 - tested_share)))
            found = noisy(problem, summary(fresh.draws[:, :1]), np.random.default_rng(seed))
            return excess_loss(line.log_prob(found[:, 0], fresh.theta), expected_loss)

        learned = Learned(
            likelihood, surprise, normalised_for=stands_for, log_error=error, figures=figures
        )
        return replace(learned, evidence=self._evidence(learned, line, everything, rng))

    def _moving_directions(self, data: Simulations, far: Array) -> tuple[LinearSummary, float]:
        """Components with unit noise, and what turns their density into -chi2 / 2 of the whole."""
        problem, noise = self._problem, self._problem.noise
        assert noise is not None
        centre, axes = principal_directions(noise.whiten(data.theory), far, len(problem.prior))
        offset = noise.whiten(problem.observation) - centre
        inside = axes @ offset
        lost = (inside @ inside - offset @ offset + len(axes) * np.log(2 * np.pi)) / 2
        return LinearSummary(noise.weights_for(axes), problem.observation, inside), float(lost)

    def _evidence(
        self, learned: Learned, density: LinearDensity, data: Simulations, rng: np.random.Generator
    ) -> Evidence | None:
        """None, which leaves it to the run, unless the line is all of the likelihood.

        The same goes for summaries of a declared Gaussian, whose evidence is the whole vector's.
        """
        assert self._campaign and learned.normalised_for
        likelihood = learned.likelihood
        added = corrections(data) if self._is_whole else data.other_terms
        total = likelihood(data.theta) + added
        if (
            (self._problem.noise_is_declared and not self._is_whole)
            or varies(corrections(data), total)
            or not self._campaign.attempts()[1].all()
        ):
            return None
        theta, log_weights = density.weighted_draws(likelihood.observed, _EVIDENCE_DRAWS, rng)
        if not np.isfinite(log_weights).any():
            return None
        weights, constant = special.softmax(log_weights), added[np.argmax(total)]
        if (variance := np.sum(weights**2)) > 1 / _LEAST_EFFECTIVE_DRAWS:
            return None
        log_z = density.envelope_log_evidence(likelihood.observed) + likelihood.offset + constant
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
