import numpy as np
import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.shells import matter_shells
from sbi_sampler.theory import kids_like_survey as kids
from sbi_sampler.theory.limber import shear_spectra
from sbi_sampler.theory.redshift_distribution import shifted


def test_the_shells_add_up_to_shear_cl(universe, shells):
    """Over every mode that KiDS-1000 has from 76 to 1500, with its noise."""
    ell = np.arange(76, 1500)
    exact = shear_spectra(ell, *universe).T
    noise = np.diag(kids.ELLIPTICITY_DISPERSION**2 * np.radians(1 / 60) ** 2 / kids.GALAXY_DENSITY)
    error = np.linalg.solve(exact + noise, shells.shear_spectra(1499)[..., ell].T - exact)
    modes = (2 * ell + 1) * kids.AREA / 41253
    assert modes @ np.einsum("lij,lji->l", error, error) / 2 < 0.05
    assert shells.shear_spectra(300)[4, 4, 300] == pytest.approx(exact[300 - 76, 4, 4], rel=0.01)


def test_the_slope_predicts_a_shift_in_redshift(universe, shells):
    moved = matter_shells(shifted(universe[0], np.full(5, 0.005)), *universe[1:])
    change = moved.lensing - shells.lensing
    assert abs(change - 0.005 * shells.lensing_slope).max() < 0.1 * abs(change).max()


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ((0.1, 1, 2), "rise from 0"),
        ((0, 2, 1), "rise from 0"),
        ((0, 0.5, 1), "behind the last shell"),
        ((0, 1, 50), "Raise CAMB's zmax"),
    ],
)
def test_bad_edges(universe, edges, cause):
    with pytest.raises(SbiError, match=cause):
        matter_shells(*universe, edges=edges)
