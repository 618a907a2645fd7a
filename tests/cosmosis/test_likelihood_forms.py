"""Likelihoods that show only an inverse covariance, or that write a huge number for zero."""

from pathlib import Path

import numpy as np
import pytest

from sbi_sampler.simulation.records import Outcome
from tests.toys.toy_modules import COVARIANCE, DATA, chi2
from tests.toys.toy_project import Project

MODULE = """
import numpy as np
from tests.toys.toy_modules import COVARIANCE, DATA, VECTOR

def execute(block):
    a, b, theory, like = block["p", "a"], block["p", "b"], block[VECTOR], 0.0
    inverse = np.linalg.inv(COVARIANCE)
    keys = [("data_vector", "fire_" + role) for role in ("theory", "data", "inverse_covariance")]
    {}
    for key, value in zip(keys, (theory, DATA, inverse)):
        block[key] = value
    block["likelihoods", "fire_like"] = like - (theory - DATA) @ inverse @ (theory - DATA) / 2
    return 0
"""
NAMED = {"theory": "my/t", "data": "my/d"}
SINGULAR = "u = inverse.sum(0); inverse = inverse - np.outer(u, u) / u.sum()"


def examined(line, values=None, **sections):
    # CosmoSIS imports a file's name only once.
    file = Path(f"fire_{abs(hash(line))}.py")
    file.write_text(MODULE.format(line))
    values = values or {"a": "-1 0.2 2", "b": "-1 0.3 2"}
    return Project(
        "Theory fire", values, fire={"file": file, "setup": "setup"}, **sections
    ).examine()


@pytest.mark.parametrize(
    ("line", "sbi"),
    [
        ("", {}),
        ("", {"theory": "data_vector/fire_theory"}),
        (
            "keys[:2] = ('my', 't'), ('my', 'd')",
            NAMED | {"covariance": "data_vector/fire_inverse_covariance"},
        ),
        ("keys = [('my', name) for name in 'tdw']", NAMED | {"covariance": "inverse my/w"}),
        (SINGULAR, {}),
        ("inverse[0] = inverse[:, 0] = 0", {}),
        ("inverse = inverse * np.exp(a)", {}),
        (f"{SINGULAR}; inverse = inverse * np.exp(a)", {}),
    ],
    ids=["firecrown", "sibling", "named", "marked", "singular", "masked", "varying", "both"],
)
def test_an_inverse_covariance_alone_gives_the_pipelines_chi2(line, sbi):
    found = examined(line, sbi=sbi)
    assert found.layout.other_terms == ()
    for theta in ([0.5, 0.5], [-0.9, 1.8]):
        ours = -chi2(found.simulate(theta).theory, DATA, found.recipe.covariances[0]) / 2
        assert ours == pytest.approx(found.pipeline.likelihood(theta)[0], abs=1e-3)


@pytest.mark.parametrize("penalty", ["-np.inf", "-1e300", "-1e30", "-1e20", "-1e10", "-9.99e9"])
@pytest.mark.parametrize(
    "line",
    [
        "block['likelihoods', 'cut_like'] = {} if a < 0.3 else -b * b",
        "like = {} if a < 0.3 else 0.0",
        "if a < 0.3: block['likelihoods', 'fire_like'] = {}; return 0",
    ],
    ids=["own term", "added", "no vectors"],
)
def test_a_penalty_is_a_failure_even_at_the_start_values(line, penalty):
    found = examined(line.format(penalty))
    assert "reproduces likelihood fire" in found.log
    np.testing.assert_allclose(found.recipe.covariances[0], COVARIANCE)
    assert found.store.outcomes[0].failure and found.simulate([-0.5, 1.0]).failure
    assert found.simulate([0.5, 1.0]).failure is None


def test_a_huge_chi2_is_no_failure():
    line = "block['likelihoods', 'tight_like'] = -((a / 1.7) ** 2) / 2"
    found = examined(line, {"a": "-1e7 0.2 1e7", "b": "-1e18 0.3 1e18"})
    for theta in ([1e5, 0.0], [3e6, 1.0], [0.0, 1e9], [1.0, 1e17]):
        assert found.simulate(theta).failure is None


@pytest.mark.parametrize("field", ["other_terms", "mismatch"])
def test_a_stored_penalty_is_a_failure(field):
    for value in (-1e30, -1e10 - 4321.5, -1e10 + 4321.5, float(np.float32(-3e12))):
        assert Outcome(**{field: value}).checked().failure
    for value in (-1.23456789e12, 1e12, -1e6):
        assert Outcome(**{field: value}).checked().failure is None
