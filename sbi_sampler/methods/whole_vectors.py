"""Pointwise likelihoods of a run's own simulations, and of a cheap simulator's that guide it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.estimators.densities.density import Likelihood
from sbi_sampler.estimators.pointwise.density import PointwiseDensity
from sbi_sampler.estimators.pointwise.fitting import NoisyVectors, PointwiseFitter
from sbi_sampler.estimators.pointwise.frames import Frame
from sbi_sampler.estimators.regression.kernel import Kernel
from sbi_sampler.estimators.regression.vector_model import principal_directions
from sbi_sampler.methods.contest import Contest, HeldOut
from sbi_sampler.methods.focus import Focus
from sbi_sampler.methods.learner import Learned
from sbi_sampler.simulation.design import latin_hypercube
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.table import Simulations

LONGEST_WHOLE = 2000  # points
_REACH = 8.0  # in ln L for each parameter. Wide points measure slopes well, but far ones bend them.
_MOST_NUMBERS = 2_000_000
_GUIDED_SHARE, _NEAR_SHARE = 0.75, 0.7
_MOST_TRIED = 1200  # of a cheap run's simulations, to choose its form


def fitter_for(
    problem: Problem,
    data: Simulations,
    remoteness: Array,
    jacobians: Sequence[Array] = (),
    start: Kernel | None = None,
) -> PointwiseFitter:
    """The rows of the `jacobians`, and any noise-free vectors, show how the vector moves."""
    count, size = len(problem.prior), len(problem.observation)
    rows = np.flatnonzero(remoteness <= max(np.median(remoteness), _REACH * (count + 4)))
    rows = rows[-max(_MOST_NUMBERS // size, 20 * count) :]
    near, far = data.take(rows), remoteness[rows]
    draws = near.draws[:, : max(_MOST_NUMBERS // size // len(near), 1)].transpose(1, 0, 2)
    hints = [np.empty((0, size)), *reversed(jacobians)]
    if near.theory.size:
        sigma = (draws - near.theory).std(axis=(0, 1)).clip(1e-300)
        hints.append(principal_directions(near.theory / sigma, far, count, least=0.01)[1] * sigma)
    vectors = NoisyVectors(near.theta, draws, far, np.vstack(hints)[: size // 2])
    return PointwiseFitter(problem.prior, vectors, start)


def as_learned(form: Likelihood, observation: Array, is_short: bool) -> Learned:
    """Only a short vector's density is known well enough to be compared between runs."""
    frame, density = form.summary, form.density
    assert isinstance(frame, Frame) and isinstance(density, PointwiseDensity)
    is_of_data = is_short and len(frame.columns) == len(observation)
    return Learned(
        replace(form, offset=frame.log_jacobian(observation) if is_of_data else 0.0),
        normalised_for="data" if is_of_data else "summaries",
        log_error=float(np.sqrt(2 * density.model_variance)),  # as much again is shrunk away
    )


@dataclass(frozen=True)
class CheapGuide:
    """The `forms` that suit a cheap simulator best, and points `near` its posterior."""

    problem: Problem
    forms: dict[str, Likelihood]
    near: Array

    @classmethod
    def of(cls, problem: Problem) -> CheapGuide:
        assert problem.cheap
        (data, far), observation = problem.cheap, problem.observation
        near = np.flatnonzero(far <= np.quantile(far, _NEAR_SHARE))
        tested, tried = near[::3][:_MOST_TRIED], np.setdiff1d(near, near[::3])[-_MOST_TRIED:]
        trial = fitter_for(problem, data.take(tried), far[tried])
        forms = trial.forms(observation)
        if held_out := HeldOut.of(data.take(tested), far[tested]):
            errors = {
                n: as_learned(form, observation, False).log_error for n, form in forms.items()
            }
            best = Contest(forms, held_out, problem.prior).winner(errors)
            whole = fitter_for(problem, data, far, start=trial.kernel)
            forms = whole.forms(observation, {*forms} - {best}) or forms
        return cls(problem, forms, data.theta[near])

    def points(self, size: int, rng: np.random.Generator) -> Array:
        """Some still span the prior, in case the cheap simulator misleads."""
        guided = rng.permutation(self.near)[: int(_GUIDED_SHARE * size)]
        spread = latin_hypercube(self.problem.prior, size - len(guided), rng)
        return rng.permutation(np.vstack([guided, spread]))

    def corrected(self, data: Simulations, focus: Focus | None) -> dict[str, Likelihood]:
        """From simulations near either posterior, as elsewhere a cheap form only guesses."""
        problem, found = self.problem, {}
        for name, form in self.forms.items():
            far = np.nan_to_num(form(self.near).max() - form(data.theta), nan=np.inf).clip(0)
            far = np.minimum(far, focus.remoteness(data.theta)) if focus else far
            rows = far <= _REACH * (len(problem.prior) + 4) / 2
            if rows.sum() >= 4 * len(problem.prior) + 16:
                fitter = fitter_for(problem, data.take(rows), far[rows])
                label = f"the cheap run's {name}, corrected"
                found[label] = fitter.corrected(form, problem.observation)
        return found
