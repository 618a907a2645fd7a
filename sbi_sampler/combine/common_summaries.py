"""Learn several models again on one set of summaries, so that their evidences can be compared.

Summaries that were fitted to some noise make that noise look small, which would favour whichever
run they came from. So they are fitted anew on draws that no density then learns from.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.estimators.densities.density import Summary
from sbi_sampler.estimators.densities.extended_summary import ExtendedSummary
from sbi_sampler.estimators.regression.long_mean import fit_long_mean
from sbi_sampler.estimators.regression.vector_model import fit_vector_model
from sbi_sampler.inference.posterior import Posterior
from sbi_sampler.methods.summaries.covariance import compression_noise, near_posterior
from sbi_sampler.methods.summaries.derivatives import modelled_compression
from sbi_sampler.model.model import Model, best_model
from sbi_sampler.runs.drive import analyse_existing
from sbi_sampler.simulation.compression import LinearSummary, ScoreCompression
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.problem import CompressionChoices, Problem, SimulatedNoise
from sbi_sampler.simulation.records import Outcome
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import MATCHED, Simulations

MOST_SUMMARIES = 100
_DECLARED_DRAWS = 40_000  # of all a run's simulations together
_MOST_DECLARED_NUMBERS = 2**25
# A direction with less of the pooled scatter than this only repeats others.
_REDUNDANT = 1e-4


@dataclass(frozen=True)
class StoredRun:
    label: str
    model: Model
    problem: Problem
    store: Store


class CommonSummaries:
    """Every run's scores and networks, and the gaps between their best fits."""

    def __init__(self, runs: Sequence[StoredRun], settings: Settings) -> None:
        self._settings = settings
        self._splits = [
            _Split.of(run, generator(settings.seed, "common", number))
            for number, run in enumerate(runs)
        ]
        scores = [split.scores() for split in self._splits]
        # One covariance serves all: a declared one is exact, and estimates gain by pooling.
        declared = [run.problem.gaussian for run in runs if run.problem.declared]
        noise = next(iter(declared), None) or GaussianNoise(
            np.mean([own.noise.covariance for own in scores], axis=0)
        )
        directions = [replace(own, noise=noise).directions() for own in scores]
        # Models that are not nested can differ where none of their parameters moves them.
        gaps = [noise.whiten(other.mean - scores[0].mean) for other in scores[1:]]
        weights = noise.weights_for(np.vstack([*directions, *gaps]))
        learned = [run.model.likelihood.summary for run in runs]
        self._parts: list[Summary] = [LinearSummary(weights, scores[0].mean)]
        self._parts += [each.learned for each in learned if isinstance(each, ExtendedSummary)]

        typical = np.vstack([split.typical_draws() for split in self._splits])
        self._axes = _independent_axes(self._union(typical))
        if len(self) > MOST_SUMMARIES:
            raise SbiError(
                f"These runs need {len(self)} common summaries; the limit is {MOST_SUMMARIES}."
            )

    def __len__(self) -> int:
        return self._axes.shape[1]

    def __call__(self, vectors: Array) -> Array:
        return self._union(vectors) @ self._axes

    def posteriors(self) -> list[Posterior]:
        return [split.learn(self, self._settings) for split in self._splits]

    def _union(self, vectors: Array) -> Array:
        return np.concatenate([part(vectors) for part in self._parts], axis=-1)


@dataclass(frozen=True)
class _Split:
    """A run's noise in two parts: `spent` on the summaries, and `kept` for the density."""

    run: StoredRun
    spent: Simulations
    kept: Simulations
    remoteness: Array

    @classmethod
    def of(cls, run: StoredRun, rng: np.random.Generator) -> _Split:
        data, noise = run.store.simulations(), run.problem.gaussian
        if noise and not data.draws.size:
            count = max(min(_DECLARED_DRAWS, _MOST_DECLARED_NUMBERS // noise.size) // len(data), 2)
            data = replace(data, draws=np.array([noise.draw(v, count, rng) for v in data.theory]))
        # These are the draws that a run's network has trained on already.
        if (half := data.draws.shape[1] // 2) > 0:
            spent, kept = (replace(data, draws=part) for part in np.split(data.draws, [half], 1))
        else:
            spent, kept = data.take(data.indices % 3 == 1), data.take(data.indices % 3 != 1)
        levels = best_model(run.model).of_data(spent.theta)
        return cls(run, spent, kept, (levels.max() - levels).clip(0, 1e12))

    def scores(self) -> ScoreCompression:
        data, far, prior = self.spent, self.remoteness, self.run.problem.prior
        problem = self.run.problem
        noise, near = compression_noise(problem, data, far)[0], near_posterior(problem, far)
        peak, averages = data.theta[np.argmin(far)], data.draws[near].mean(axis=1)
        if data.theory.size:
            bias = np.mean(averages - data.theory[near], axis=0)
            model = fit_vector_model(prior, data.theta, noise.whiten(data.theory + bias), far)
            return modelled_compression(model, prior, peak, noise)
        x = prior.standardise(data.theta[near])
        mean, _ = fit_long_mean(x, noise.whiten(averages), far[near])
        fitted = modelled_compression(lambda t: mean(prior.standardise(t)), prior, peak, noise)
        jacobian = _matched_jacobian(self.run.store, prior)
        return fitted if jacobian is None else replace(fitted, jacobian=jacobian)

    def typical_draws(self) -> Array:
        return self.spent.draws[self.remoteness <= np.median(self.remoteness), 0]

    def learn(self, summary: Summary, settings: Settings) -> Posterior:
        run, data, old = self.run, self.kept, self.run.problem
        problem = Problem(
            old.prior,
            summary(old.observation[None])[0],
            CompressionChoices(old.compression.fiducial, is_done=True),
            SimulatedNoise(data.draws.shape[1], bool(data.theory.size)),
        )
        theory = summary(data.theory) if data.theory.size else [None] * len(data)
        rows = zip(theory, summary(data.draws), data.other_terms, strict=True)
        outcomes = [Outcome(mean, draws, other_terms=terms) for mean, draws, terms in rows]
        # Failures are thinned as the successes were, so that their share stays the same.
        tried, worked, _ = run.store.attempts()
        failed = generator(settings.seed, "failures").permutation(tried[~worked])
        failed = failed[: round(len(failed) * len(data) / worked.sum())]
        outcomes += [Outcome(failure="as in the store")] * len(failed)
        try:
            learned = analyse_existing(problem, settings, np.vstack([data.theta, failed]), outcomes)
        except SbiError as error:
            raise SbiError(f"{run.label} cannot be learned on common summaries: {error}") from None
        if not (learned.evidence and learned.evidence.of == "data"):
            raise SbiError(f"Some summaries of the other runs never vary in {run.label}.")
        errors = learned.evidence.log_z_error, _tail_error(learned, data.draws[..., 0].size)
        evidence = replace(learned.evidence, log_z_error=float(np.hypot(*errors)), of="summaries")
        return replace(learned, model=replace(learned.model, evidence=evidence))


def _tail_error(posterior: Posterior, draws: int) -> float:
    """A poor model puts the observation in its tail, where errors of mean and width count more."""
    level = posterior.model.likelihood(posterior.samples).mean()
    depth = max(-(posterior.rounds[-1].validation_loss or -level) - level, 0.0)
    return float(np.sqrt(2 * depth * (depth + len(posterior.names) + 1) / draws))


def _matched_jacobian(store: Store, prior: Prior) -> Array | None:
    """The slopes of a black box's last draws that shared a seed, and so their noise."""
    matched = [batch for batch in store.batches.values() if batch.purpose.startswith(MATCHED)]
    rows = [
        (request.theta / prior.std, outcome.draws[0])
        for batch in matched
        if batch.round == matched[-1].round and "derivatives" in batch.purpose
        for request in batch.requests
        if (outcome := store.outcomes.get(request.index)) and outcome.draws is not None
    ]
    if len(rows) <= len(prior):
        return None
    x, vectors = (np.array(column) - column[0] for column in zip(*rows, strict=True))
    slopes, _, rank, _ = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), vectors)
    return slopes[:-1] / prior.std[:, None] if rank > len(prior) else None


def _independent_axes(rows: Array) -> Array:
    """Columns that whiten `rows`, without the directions that add nothing."""
    rows = rows - rows.mean(axis=0)
    scales = rows.std(axis=0).clip(1e-300)
    _, spreads, axes = np.linalg.svd(rows / scales / np.sqrt(len(rows)), full_matrices=False)
    kept = spreads > _REDUNDANT * spreads[0]
    return axes[kept].T / spreads[kept] / scales[:, None]
