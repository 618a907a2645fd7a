import numpy as np
import pytest

from sbi_sampler.maps.shells import matter_shells
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Tiles
from sbi_sampler.maps.sky.sphere import SphereGeometry
from sbi_sampler.theory.alignments import Alignments
from sbi_sampler.theory.kids_like_survey import redshift_distribution
from sbi_sampler.theory.matter_power import CambSettings, Cosmology, HaloModel, matter_power


@pytest.fixture(scope="session")
def universe():
    """The arguments that `matter_shells` and `shear_spectra` share."""
    cosmology = Cosmology(ombh2=0.0224, omch2=0.12, h0=0.674, n_s=0.965, amplitude=0.8)
    matter = matter_power(cosmology, HaloModel(), CambSettings())
    return (
        redshift_distribution(),
        matter.distances.z,
        matter.distances.comoving * cosmology.h0,
        matter.linear,
        matter.nonlinear,
        matter.derived["omega_m"],
        Alignments(1.0),
    )


@pytest.fixture(scope="session")
def shells(universe):
    return matter_shells(*universe)


@pytest.fixture(scope="session")
def two_bins(universe):
    """Bins 3 and 5 behind four shells, which are quick to draw."""
    sources = type(universe[0])(universe[0].z, universe[0].n[[2, 4]])
    return matter_shells(sources, *universe[1:], edges=(0, 0.2, 0.5, 1, 2))


@pytest.fixture(scope="session")
def tiles():
    """A ragged strip across RA 0, with uneven coverage."""
    rng = np.random.default_rng(0)
    corners = np.array([(ra, dec) for ra in range(-12, 12, 2) for dec in range(-34, -26, 2)])
    ra, dec = corners[rng.random(len(corners)) < 0.85].T
    return Tiles(np.c_[ra % 360, (ra + 2) % 360, dec, dec + 2, rng.uniform(0.5, 1, len(ra))])


@pytest.fixture(scope="session")
def flat(tiles):
    return FlatGeometry.of(tiles, 15.0)


@pytest.fixture(scope="session")
def sphere():
    return SphereGeometry(Tiles([[300, 60, -50, 10, 1, 0], [60, 100, -30, 30, 0.6, 1]]), 32)


@pytest.fixture
def rng():
    return np.random.default_rng(1)
