import healpy
import numpy as np
import pytest

from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Tiles, read_footprint
from sbi_sampler.maps.sky.sphere import SphereGeometry

BOXES = np.array([[350, 20, -35, -27, 1], [100, 120, -3, 3, 0.5], [140, 150, -2, 4, 0.8]])


def area(geometry):
    return geometry.coverage.sum() * geometry.pixel_area


@pytest.mark.parametrize(
    "build", [lambda t: FlatGeometry.of(t, 12), lambda t: SphereGeometry(t, 64)]
)
def test_pixels_hold_the_area_and_find_the_positions(build):
    geometry = build(Tiles(BOXES))
    west, east, south, north = np.radians(BOXES[:, :4].T)
    exact = (east - west) % (2 * np.pi) * (np.sin(north) - np.sin(south)) @ BOXES[:, 4]
    assert area(geometry) == pytest.approx(exact, rel=0.01)
    ra, dec = np.array([355, -5, 10, 110, 145, 130, 10.0]), np.array([-30, -30, -30, 0, 0, 0, 50.0])
    found = geometry.locate(ra, dec)
    assert found[0] == found[1] and list(found[5:]) == [-1, -1]
    assert geometry.coverage[found[:5]] == pytest.approx([1, 1, 1, 0.5, 0.8])


def test_a_healpix_mask_in_either_order_and_with_depth(tmp_path):
    ra, dec = healpy.pix2ang(64, np.arange(12 * 64**2), lonlat=True)
    mask = 1.0 * ((ra > 340) | (ra < 20)) * (abs(dec) < 4)
    maps = np.where(mask, [mask, dec], healpy.UNSEEN)[:, healpy.nest2ring(64, np.arange(len(ra)))]
    healpy.write_map(tmp_path / "m.fits", maps, nest=True, dtype=np.float32)
    footprint = read_footprint(tmp_path / "m.fits")
    flat, sphere = FlatGeometry.of(footprint, 15), SphereGeometry(footprint, 64)
    assert len(flat.bounds) == 1 and len(sphere.coverage) == mask.sum()
    assert area(flat) == pytest.approx(area(sphere), rel=0.005)
    assert flat.depth[flat.locate(np.array([5.0]), np.array([3.0]))] == pytest.approx(3, abs=0.6)


@pytest.mark.parametrize("box", [[0, 60, -10, 10], [0, 60, -70, -60]])
def test_a_wide_footprint_is_sent_to_the_sphere(box):
    with pytest.raises(SbiError, match=r"too wide for flat strips.*geometry = sphere"):
        FlatGeometry.of(Tiles([box]), 10)


def test_a_ring_around_the_sky_and_too_many_pixels():
    ring = Tiles([[0, 360, -1, 1]])
    assert area(FlatGeometry.of(ring, 30)) == pytest.approx(4 * np.pi * np.sin(np.radians(1)), 0.01)
    with pytest.raises(SbiError, match="Use larger pixels"):
        FlatGeometry.of(ring, 0.5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1 2", "rows of ra_min"),
        ("0 1 0 1\n0 1 3 2", "Tile 2 .* declination"),
        ("5 5 0 1", "Tile 1 .* RA"),
        ("0 1 0 1 80", "coverage must be from 0 to 1"),
        ("0 1 0 1 0", "No tile"),
    ],
)
def test_bad_tiles(tmp_path, text, cause):
    (tmp_path / "tiles.txt").write_text(text)
    with pytest.raises(SbiError, match=cause):
        read_footprint(tmp_path / "tiles.txt")


@pytest.mark.parametrize(
    ("value", "coord", "cause"),
    [(np.nan, "C", "no NaN"), (2.0, "C", "from 0 to 1"), (1.0, "G", "equatorial")],
)
def test_bad_masks(tmp_path, value, coord, cause):
    healpy.write_map(tmp_path / "m.fits", np.full(192, value), coord=coord, dtype="f4")
    with pytest.raises(SbiError, match=cause):
        read_footprint(tmp_path / "m.fits")
    with pytest.raises(SbiError, match=r"Cannot read .*absent"):
        read_footprint(tmp_path / "absent.fits")
