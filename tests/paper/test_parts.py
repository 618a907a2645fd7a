import numpy as np
import pytest

from sbi_sampler.core.priors import Prior
from sbi_sampler.paper.columns import OMEGA_M, S_8, SIGMA_8, Columns
from sbi_sampler.paper.comparison import divergence_by_chance, gaussian_divergence
from sbi_sampler.paper.figures.figure5 import suppressed

COSMOLOGY = "cosmological_parameters--"
KIDS = [
    *(COSMOLOGY + name for name in ("sigma_8", "ombh2", "omch2", "n_s", "h0")),
    "halo_model_parameters--a",
    "intrinsic_alignment_parameters--a",
    *(f"nofz_shifts--uncorr_bias_{number}" for number in range(1, 6)),
]


def columns_of(names, **fixed):
    fixed = {COSMOLOGY + name: value for name, value in fixed.items()}
    return Columns(Prior(dict.fromkeys(names, (0, 1))), [], fixed)


def test_the_subsets_are_the_papers():
    twelve, seven, six, five = map(set, columns_of(KIDS).subsets(None, (12, 7, 6, 5)))
    assert twelve - seven == set(KIDS[7:])
    assert seven - six == {COSMOLOGY + "ombh2"}
    assert six - five == {COSMOLOGY + "h0"}


def test_s8_and_sigma_8_are_computed_from_each_other():
    columns = columns_of([SIGMA_8, COSMOLOGY + "omch2"], ombh2=0.02, h0=0.5, mnu=0.9314)
    table = columns.completed({SIGMA_8: np.array([0.4]), COSMOLOGY + "omch2": np.array([0.27])})
    assert (table[OMEGA_M], table[S_8]) == pytest.approx((1.2, 0.8))
    assert columns.quantity(None) == S_8
    given = {COSMOLOGY + "s_8_input": table[S_8], OMEGA_M: table[OMEGA_M]}
    assert columns_of(given).completed(given)[SIGMA_8] == pytest.approx(0.4)
    assert columns_of(["x--y", SIGMA_8]).quantity(None) == SIGMA_8


def test_suppression_goes_by_the_distance_from_the_diagonal():
    assert suppressed(np.ones((400, 400)), 10)[1, :4] == pytest.approx([0.1, 1, 0.1, 0.01])


def test_the_divergence_of_gaussians():
    rng = np.random.default_rng(0)
    wide, unit = rng.normal(1, 2, (50_000, 2)), rng.standard_normal((50_000, 2))
    assert gaussian_divergence(wide, unit) == pytest.approx(2 * (np.log(2) - 0.25), rel=0.02)
    pairs = rng.standard_normal((200, 2, 500, 4))
    chance = np.mean([gaussian_divergence(*pair) for pair in pairs])
    assert chance == pytest.approx(divergence_by_chance(*pairs[0]), rel=0.1)
