from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage, stats

from sbi_sampler.core.errors import SbiError
from sbi_sampler.maps.higher_order import (
    SmoothedMaps,
    checked_levels,
    l1_norm,
    peak_counts,
    third_moments,
)
from sbi_sampler.maps.realisations import MapSimulator
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Tiles
from sbi_sampler.maps.sky.sphere import SphereGeometry
from sbi_sampler.maps.survey import Survey


def test_third_moments_of_exponentials(rng):
    x, y = rng.exponential(size=(2, 400_000)) - 1  # whose third moment is 2
    assert third_moments(np.array([x, y - x / 2])) == pytest.approx(
        np.array([[2, -1], [0.5, 1.75]]), abs=0.08
    )


def test_one_pixel_cannot_rule_a_clipped_moment():
    assert third_moments(np.array([[1e3, -1, -1, 2]]), clip=3).item() == (27 - 1 - 1 + 8) / 4


def test_peaks_are_those_of_a_maximum_filter(rng):
    field, levels = rng.normal(size=(40, 60)).astype("f4"), np.array([0.5, 1.5, 2.5])
    peaks = field[field == ndimage.maximum_filter(field, 3, mode="wrap")]
    counts = peak_counts(field.reshape(1, -1), FlatGeometry.unmasked(40, 60, 10).neighbours, levels)
    assert counts.tolist() == [np.histogram(peaks, [*levels, 99])[0].tolist()]


@pytest.mark.parametrize("name", ["flat", "sphere"])
def test_one_in_nine_inner_pixels_of_white_noise_is_a_peak(request, rng, name):
    neighbours = request.getfixturevalue(name).neighbours
    counts = peak_counts(rng.normal(size=(30, neighbours.shape[1])), neighbours, np.array([-9.0]))
    assert counts.mean() == pytest.approx((neighbours >= 0).all(axis=0).sum() / 9, rel=0.02)


def test_the_l1_norm_by_hand():
    values = np.array([[-3, -1, 0.5, 0.25, 1, 4]], "f4")
    assert l1_norm(values, np.array([-1, 1])) == pytest.approx(np.array([[3, 1.75, 5]]) / 6)


@pytest.mark.parametrize(
    "build",
    [
        lambda: FlatGeometry.unmasked(112, 224, 60),
        lambda: SphereGeometry(Tiles([[0, 360, -90, 90]]), 32),
    ],
)
def test_pure_noise_gives_unit_normal_maps(build, two_bins, rng):
    survey = Survey(build(), [3.0, 0.5], [0.25, 0.3])
    empty = MapSimulator(survey, replace(two_bins, lensing=0 * two_bins.lensing), None)
    smoothed = SmoothedMaps(survey, [0, 90], 5, 48, ["singles", "pairs", "all"])
    maps = np.concatenate([list(smoothed(empty.draw(rng))) for _ in range(12)], axis=-1)
    assert smoothed.groups == [(0,), (1,), (0, 1)]
    assert maps.std(axis=-1) == pytest.approx(np.ones((2, 3)), abs=0.025)
    tail = stats.norm.pdf(1)  # the integral of x over a unit normal, above 1
    assert l1_norm(maps[0], np.array([1]))[:, 1] == pytest.approx(tail, rel=0.05)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda s: SmoothedMaps(s, [5, 5], 50, 300), "all different"),
        (lambda s: SmoothedMaps(s, [900], 50, 300), "smooths every mode away"),
        (lambda s: SmoothedMaps(s, [5], 50, 300, ["pair"]), "Did you mean `pairs`"),
        (lambda s: SmoothedMaps(s, [5], 50, 300, ["pairs"]), "selects no map"),
        (lambda s: checked_levels([1, 0]), "numbers that rise"),
    ],
)
def test_bad_input(flat, make, cause):
    with pytest.raises(SbiError, match=cause):
        make(Survey(flat, [1], 0.3))
