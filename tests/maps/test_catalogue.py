import gzip

import numpy as np
import pytest
from astropy.coordinates import angular_separation, position_angle
from astropy.io import fits
from astropy.table import Table

from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps import catalogue
from sbi_sampler.maps.catalogue import Columns, bin_catalogue, read_catalogue
from sbi_sampler.maps.pseudo_cl import PseudoCl
from sbi_sampler.maps.realisations import MapSimulator
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Tiles
from sbi_sampler.maps.sky.sphere import SphereGeometry
from sbi_sampler.maps.survey import Survey
from tests.maps.galaxies import NAMES, galaxies_on, scattered, write_catalogue


@pytest.fixture
def survey(flat):
    return Survey(flat, [1.0, 1.0], 0)


@pytest.fixture
def rows(survey, tiles, rng):
    return galaxies_on(
        np.zeros((2, 2, len(survey.weights[0]))), survey.geometry, tiles, 200, 0.3, rng
    )


def test_a_catalogue_from_our_maps_gives_their_spectra(survey, tiles, two_bins, rng, tmp_path):
    simulator, spectra = MapSimulator(survey, two_bins), PseudoCl(survey, 40, 350, 3)
    shear = simulator.true_shear(np.random.default_rng(5))
    expected = spectra(simulator.draw(np.random.default_rng(5)))
    path = write_catalogue(
        tmp_path / "a.fits", galaxies_on(shear, survey.geometry, tiles, 700_000, 0, rng)
    )

    def measured(**options):
        return spectra(
            bin_catalogue(read_catalogue(path, Columns()), survey, tiles, **options).maps
        )

    assert abs((measured() - expected) / expected[0]).max() < 0.04
    e, b = measured(e2_along="north-east")  # the wrong sign shares the power between E and B
    assert (b > 0.5 * e).all() and (e < 0.7 * expected[0]).all()


def test_a_catalogues_noise_is_that_of_the_simulations(flat, tiles, rng):
    rows = galaxies_on(np.zeros((1, 2, len(flat.coverage))), flat, tiles, 200_000, 0.3, rng)
    found = bin_catalogue([rows], Survey(flat, [1.0], 0.1), tiles)
    effective = rows.shape[1] * 12 / 13  # for weights even from 5 to 15
    arcmin2 = flat.coverage.sum() * 15**2
    assert found.density * arcmin2 == pytest.approx(effective, rel=0.005)
    assert found.dispersion == pytest.approx(0.3, rel=0.005)
    survey = Survey(flat, found.density, found.dispersion)
    assert survey.noise_power == pytest.approx(found.maps.noise_power, rel=1e-5, abs=0)
    assert np.std(found.maps.shear / survey.noise) == pytest.approx(1, abs=0.03)
    noise = survey.noise_power / flat.domain_mean(survey.weights**2)
    assert abs(PseudoCl(survey, 100, 350, 1)(found.maps)).max() < 0.15 * noise


@pytest.mark.parametrize(
    "build", [lambda t: FlatGeometry.of(t, 20), lambda t: SphereGeometry(t, 128)]
)
def test_galaxies_that_lie_around_a_mass_give_a_peak_there(build, rng):
    """Astropy's position angles run from north through east, and fix the convention."""
    tiles = Tiles([[350, 12, -37, -25]])
    survey, (ra, dec) = Survey(build(tiles), [1.0], 0), scattered(tiles, 60_000, rng)
    points = (*np.radians([ra, dec]), *np.radians([2.0, -31.0]))
    long_axis = position_angle(*points).rad + np.pi / 2
    x = np.degrees(angular_separation(*points)) ** 2 / 2 / 1.5**2
    size = 0.05 * x * np.exp(-x)  # that of a convergence of 0.05 (1 - x) exp(-x)
    # An axis to the east has e1 > 0, and one to the north-west has e2 > 0.
    e1, e2 = -size * np.cos(2 * long_axis), -size * np.sin(2 * long_axis)
    maps = bin_catalogue([np.array([ra, dec, e1, e2, 1 + 0 * ra, 1 + 0 * ra])], survey, tiles).maps
    convergence = maps.convergence(0, 2, 190)[0]
    centre = survey.geometry.locate(np.array([2.0]), np.array([-31.0]))
    assert convergence[centre] == pytest.approx(0.05, rel=0.12)
    e, b = PseudoCl(survey, 20, 100, 1)(maps)
    assert abs(b / e) < 0.005


def test_scaled_columns_in_a_later_table_are_read_in_pieces(rows, tmp_path, monkeypatch):
    columns = [
        fits.Column(name, "D", array=values) for name, values in zip(NAMES, rows, strict=True)
    ]
    columns[-1] = fits.Column("TOMO", "I", bzero=2**15, array=rows[-1].astype("u2"))
    columns.insert(1, fits.Column("tile", "12A", array=["KIDS"] * rows.shape[1]))
    tables = [fits.BinTableHDU.from_columns(c) for c in (columns[:2], columns)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(tmp_path / "a.fits")
    monkeypatch.setattr(catalogue, "_MOST_ROWS_AT_ONCE", 50)
    pieces = list(read_catalogue(tmp_path / "a.fits", Columns(bin="tomo")))
    assert len(pieces) > 2 and np.array_equal(np.hstack(pieces), rows)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (2, np.nan, "Row 108 .* e1 = nan, which is not finite"),
        (3, -99, "e2 = -99, which is no ellipticity"),
        (4, -1, "weight = -1, which is negative"),
        (5, 0, "bin = 0, which is not a bin from 1 to 2"),
        (1, 120, "not a declination"),
        (0, 180, "Row 108, at RA 180.0000 .* outside the footprint.*--drop-outside"),
    ],
)
def test_a_bad_row_is_named_unless_it_has_no_weight(survey, tiles, rows, column, value, cause):
    rows[column, 107] = value
    with pytest.raises(SbiError, match=cause):
        bin_catalogue([rows[:, :100], rows[:, 100:]], survey, tiles)
    rows[4, 107] = 0
    found = bin_catalogue([rows], survey, tiles)
    assert (
        found.galaxies + found.outside == rows.shape[1] - 1 and np.isfinite(found.maps.shear).all()
    )


def test_dropped_galaxies_are_counted_and_an_empty_bin_is_refused(survey, tiles, rows):
    before = bin_catalogue([rows], survey, tiles).outside
    rows[0, :7] = 180
    assert bin_catalogue([rows], survey, tiles, drop_outside=True).outside == before + 7
    rows[5] = 1
    with pytest.raises(SbiError, match="Bin 2 has no galaxy"):
        bin_catalogue([rows], survey, tiles, drop_outside=True)


def in_radians(path):
    table = Table.read(path)
    table["RA"].unit = "rad"
    table.write(path, overwrite=True)


@pytest.mark.parametrize(
    ("spoil", "columns", "cause"),
    [
        (lambda p: None, Columns(weight="weights"), "no column weights.*--weight.*mean `weight`"),
        (lambda p: p.unlink(), Columns(), "No such file"),
        (lambda p: p.write_text("ra dec"), Columns(), "not a FITS file"),
        (lambda p: p.write_bytes(p.read_bytes()[:7000]), Columns(), "cut short"),
        (lambda p: p.write_bytes(gzip.compress(p.read_bytes())), Columns(), "Uncompress it"),
        (in_radians, Columns(), "in rad, not degrees"),
    ],
)
def test_a_bad_file_is_refused_before_any_row_is_read(rows, tmp_path, spoil, columns, cause):
    spoil(path := write_catalogue(tmp_path / "a.fits", rows))
    with pytest.raises(SbiError, match=cause):
        read_catalogue(path, columns)
