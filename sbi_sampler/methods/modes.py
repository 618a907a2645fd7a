"""Look for further modes, which a model that attends to the posterior would never see.

A second model is fitted across the whole prior, and is climbed from many starts at no cost in
simulations. A summit is a lead if a valley parts it from the posterior, and if the model's error
there could hide a good fit. Simulating it either refutes it or brings it into the posterior.
"""

from dataclasses import dataclass

import numpy as np
from scipy import spatial

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.target import BatchFunction
from sbi_sampler.estimators.regression.hidden_vector import fit_hidden_vector
from sbi_sampler.estimators.regression.process_error import ProcessError
from sbi_sampler.estimators.regression.vector_model import VectorModel, fit_vector_model
from sbi_sampler.simulation.table import LEADS, Attempts, Simulations

UNEXPLORED = "a possible further mode is unexplored"

_MOST_POINTS, _LEAST_GAP = 200, 0.2  # in the prior's standard deviations, for each parameter
_STARTS, _STEPS = 48, 15
_MOST_SUMMITS = 2
_BLIND_SPOT = 0.01  # a squared error of this share of a point's chi2
# A summit's excess chi2, in units of the model's expected squared error there.
_LIKELY, _URGENT, _WORTH_A_LOOK = 2.0, 4.0, 24.0
_LEADS_A_PARAMETER, _MOST_LEADS = 16, 80
_MOST_LEAD_NUMBERS = 900  # leads times parameters: in many dimensions, each rules out too little
_MOST_AROUND = 6


@dataclass(frozen=True)
class ModeSearch:
    """Each search gives points to simulate, and whether the run must not stop without them."""

    prior: Prior
    data: Simulations
    attempts: Attempts
    posterior: Array

    def with_vectors(
        self, local: VectorModel, residuals: Array, rng: np.random.Generator
    ) -> tuple[Array, bool]:
        """`residuals` are the whitened theory less the observation, and `local` is their model."""
        theta, chi2 = self.data.theta, np.sum(residuals**2, axis=1)
        errors = np.sum(local.process.held_out_residuals**2, axis=1)
        if self._is_spent or (errors < _BLIND_SPOT * (chi2 - chi2.min()) + 1).all():
            return theta[:0], False
        rows = self._spread_out(chi2)
        model = fit_vector_model(self.prior, theta[rows], residuals[rows], _let_go(chi2[rows]))
        wide = _Landscape(model, theta[rows], _let_go(chi2[rows]))
        return self._leads([wide, _Landscape(local, theta, (chi2 - chi2.min()) / 2)], rng)

    def with_values(self, log_likelihoods: Array, rng: np.random.Generator) -> tuple[Array, bool]:
        """The residuals are hidden, so only their lengths are fitted."""
        theta, size = self.data.theta, len(self.prior)
        chi2 = 2 * (log_likelihoods.max() - log_likelihoods).clip(max=1e12)
        if self._is_spent or len(rows := self._spread_out(chi2)) < 2 * size + 4:
            return theta[:0], False
        x, lengths = self.prior.standardise(theta[rows]), np.sqrt(chi2[rows] + size)
        process = fit_hidden_vector(x, lengths, _let_go(chi2[rows]))
        model = VectorModel(self.prior, np.zeros(size + 1), np.eye(size + 1), process)
        return self._leads([_HiddenLandscape(model, theta[rows], _let_go(chi2[rows]))], rng)

    @property
    def _is_spent(self) -> bool:
        size = len(self.prior)
        most = min(_LEADS_A_PARAMETER * size, _MOST_LEADS, _MOST_LEAD_NUMBERS / size)
        return bool(np.sum(self.attempts.purpose == LEADS) > most)

    def _spread_out(self, chi2: Array) -> Array:
        """Rows that keep their distance, with the better fit preferred, and every lead."""
        x, is_lead = self.prior.standardise(self.data.theta), self.data.purpose == LEADS
        crowded, tree, rows = np.zeros(len(x), bool), spatial.KDTree(x), []
        for row in np.argsort(chi2, kind="stable"):
            if is_lead[row] or not crowded[row]:
                rows.append(row)
                crowded[tree.query_ball_point(x[row], _LEAST_GAP * np.sqrt(x.shape[1]))] = True
        return np.array(rows)[np.unique(np.linspace(0, len(rows) - 1, _MOST_POINTS).astype(int))]

    def _leads(self, models: list[_Landscape], rng: np.random.Generator) -> tuple[Array, bool]:
        """The first of the `models` is climbed. Whichever is surest of a summit judges it."""
        prior, size, wide, posterior = self.prior, len(self.prior), models[0], self.posterior[:500]
        known, starts = prior.to_normal(posterior), prior.to_normal(wide.theta[: _STARTS // 2])
        starts = np.vstack([starts, rng.standard_normal((_STARTS - len(starts), size))])
        summits, curvatures = _climb(wide.misfit, starts)
        verdicts = np.array([each.judge(summits, known) for each in models])
        variances, doubts = verdicts[verdicts[:, 0].argmin(axis=0), :, np.arange(_STARTS)].T

        seen = prior.standardise(np.vstack([posterior, self.attempts.theta[~self.attempts.worked]]))
        leads, is_urgent = [], False
        for row in np.argsort(doubts)[: np.sum(doubts < _WORTH_A_LOOK)]:
            summit, x = summits[row], prior.standardise(prior.from_normal(summits[[row]]))
            distances = np.linalg.norm(seen - x, axis=1)
            path = wide.depth(np.linspace(summit, known[np.argmin(distances[: len(known)])], 12))
            has_valley = path.max() > 1.2 * max(path[0], path[-1]) + 4 * size
            if has_valley and distances.min() > _LEAST_GAP * np.sqrt(size):
                precision = curvatures[row] / (1 + variances[row] / size) + np.eye(size)
                count = min(size // 2, _MOST_AROUND) * (doubts[row] < _LIKELY)
                around = rng.multivariate_normal(
                    summit, np.linalg.inv(precision), count, method="eigh"
                )
                leads.append(np.vstack([summit, around]))
                seen, is_urgent = np.vstack([seen, x]), is_urgent or bool(doubts[row] < _URGENT)
            if len(leads) == _MOST_SUMMITS:
                break
        return prior.from_normal(np.vstack([known[:0], *leads])), is_urgent


@dataclass(frozen=True)
class _Landscape:
    """A `model` of the residuals, in the space where the prior is a standard normal."""

    model: VectorModel
    theta: Array
    remoteness: Array

    def misfit(self, normal: Array) -> Array:
        components = self.model.components(self.model.prior.from_normal(normal))
        return np.hstack([components + self.model.directions @ self.model.centre, normal])

    def depth(self, normal: Array) -> Array:
        return np.sum(self.misfit(normal) ** 2, axis=1)

    def judge(self, summits: Array, known: Array) -> tuple[Array, Array]:
        """The expected squared error at each, and how many times that it lies below the `known`."""
        prior = self.model.prior
        variances = self._variances(prior.standardise(prior.from_normal(summits)))
        excess = self.depth(summits) - np.median(self.depth(known))
        return variances, excess / (variances + len(prior))

    def _variances(self, x: Array) -> Array:
        points = self.model.prior.standardise(self.theta)
        error = ProcessError(self.model.process, points, self.remoteness)
        return error.variance(x, np.zeros(len(x))) * np.trace(error.covariance)


class _HiddenLandscape(_Landscape):
    def _variances(self, x: Array) -> Array:
        """Those of the nearest points, when they were left out."""
        tree = spatial.KDTree(self.model.prior.standardise(self.theta))
        nearest = tree.query(x, x.shape[1] + 1)[1]
        return np.mean(self.model.process.held_out_residuals[nearest, 0] ** 2, axis=1)


def _let_go(chi2: Array) -> Array:
    """A remoteness under which only the worse half of the points may be let go of."""
    return (chi2 - np.median(chi2)).clip(0) / 2


def _climb(misfit: BatchFunction, points: Array) -> tuple[Array, Array]:
    """Levenberg-Marquardt steps from every row at once. It gives the ends and their curvatures."""
    count, size = points.shape
    identity, damping = np.eye(size), np.full((count, 1, 1), 0.1)
    for _ in range(_STEPS):
        stencil = points[:, None] + 1e-4 * np.vstack([np.zeros(size), identity])
        values = misfit(stencil.reshape(-1, size)).reshape(count, size + 1, -1)
        here, slopes = values[:, 0], (values[:, 1:] - values[:, :1]) / 1e-4
        curvatures = slopes @ slopes.mT
        level = np.trace(curvatures, axis1=1, axis2=2)[:, None, None] / size
        steps = np.linalg.solve(curvatures + damping * level * identity, slopes @ here[..., None])
        moved = points - steps[..., 0]
        is_better = np.sum(misfit(moved) ** 2, axis=1) < np.sum(here**2, axis=1)
        points = np.where(is_better[:, None], moved, points)
        damping *= np.where(is_better, 0.2, 8.0)[:, None, None]
    return points, curvatures
