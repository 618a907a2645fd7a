"""A posterior is not trusted where no real simulation stands behind it."""

from dataclasses import replace

import numpy as np
import pytest

from sbi_sampler import Prior
from sbi_sampler.api.function import FunctionSimulator, Vectors
from sbi_sampler.core.settings import Settings
from sbi_sampler.runs import drive
from sbi_sampler.runs.manifest import stored_problem
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.records import Outcome, SerialExecutor


def run(change, derived=()):
    vectors, settings = Vectors(2, GaussianNoise(np.eye(2)), 0), Settings(simulations=200)
    store = vectors.empty_store(Prior({"a": (-4, 4), "b": (-4, 4)}), np.zeros(2), settings)
    store.manifest["derived"] = list(derived)
    simulator = FunctionSimulator(vectors, lambda theta, _: theta)
    executor = SerialExecutor(lambda request: change(request, simulator(request)))
    return drive.run(stored_problem(store), settings, store, executor)


LOST = Outcome(failure="it took too long", lost=True)


def test_losses_across_part_of_the_posterior_are_not_trusted():
    posterior = run(lambda request, outcome: LOST if request.theta[0] > 1 else outcome)
    assert [check.name for check in posterior.diagnostics.failed] == ["losses"]
    assert "it took too long" in posterior.verdict


def test_losses_at_random_cost_nothing():
    posterior = run(lambda request, outcome: outcome if request.index % 10 else LOST)
    assert posterior.trusted
    np.testing.assert_allclose(posterior.samples.std(axis=0), 1, rtol=0.05)


@pytest.mark.parametrize(("edge", "is_trusted"), [(0.5, False), (3.5, True)])
def test_a_posterior_beyond_a_trained_likelihood_is_not_trusted(edge, is_trusted):
    def with_strain(request, outcome):
        return replace(outcome, derived=request.theta[:1] - edge + 1)

    assert run(with_strain, ["support--kids_strain"]).trusted == is_trusted
