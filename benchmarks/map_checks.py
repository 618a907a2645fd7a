"""The map simulator against known answers, at KiDS-1000's size. `benchmarks.maps` runs these."""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from benchmarks import runs
from sbi_sampler.core.arrays import Array
from sbi_sampler.cosmosis import running
from sbi_sampler.cosmosis.maps.shells_module import read_shells
from sbi_sampler.cosmosis.pipeline.loading import loaded_pipeline
from sbi_sampler.maps.catalogue import bin_catalogue
from sbi_sampler.maps.kids_files import BANDS, USED_BANDS
from sbi_sampler.maps.pseudo_cl import PseudoCl
from sbi_sampler.maps.realisations import MapSimulator
from sbi_sampler.maps.sky.flat import FlatGeometry
from sbi_sampler.maps.sky.footprints import Tiles
from sbi_sampler.maps.sky.sphere import SphereGeometry
from sbi_sampler.maps.survey import Survey
from tests.maps.galaxies import galaxies_on

MOCK, REAL = "pipelines/kids1000_maps_mock.ini", "pipelines/kids1000_maps.ini"
STATISTICS = ("pseudo_cl", "third_moments", "peak_counts", "l1_norm")

_STEPS = {"sigma_8": 0.04, "omch2": 0.015, "a": 0.4, "shift": 0.1}
_COVARIANCE_DRAWS, _DERIVATIVE_DRAWS, _GROUPS = 1000, 80, 10


class Realisations:
    """A shipped pipeline's modules up to its statistics, with `section.name=value` options."""

    def __init__(self, ini: str, *options: str) -> None:
        pairs = (option.split("=") for option in options)
        params = {tuple(key.split(".")): value for key, value in pairs}
        with loaded_pipeline(argparse.Namespace(ini=ini, params=params, variables=None)) as loaded:
            self.pipeline: Any = loaded
        self._first = [module.name for module in loaded.modules].index("shear_maps")
        self.source, self.start = loaded.modules[self._first].data, loaded.start_vector()
        self.spectra: PseudoCl = loaded.modules[self._first + 1].data.statistic

    def costly(self, theta: Array) -> DataBlock:
        block = running.starting_block(self.pipeline, theta, 0)
        return running.run_all(self.pipeline.modules[: self._first], block)

    def simulator(self, theta: Array, shift: float | None = 1.0) -> MapSimulator:
        return MapSimulator(self.source.survey, read_shells(self.costly(theta)), shift)

    def draws(self, kept: DataBlock, seeds: range) -> Iterator[DataBlock]:
        for seed in seeds:
            block = kept.clone()
            block[running.SEED_KEY] = seed
            yield running.run_all(self.pipeline.modules[self._first : -1], block)

    def vectors(self, kept: DataBlock, seeds: range, names: tuple[str, ...]) -> Array:
        keys = [("map_statistics", name) for name in names]
        return np.array([running.read_vector(block, keys) for block in self.draws(kept, seeds)])


def spectra() -> list[bool]:
    """Gaussian fields against the mixing and the analytic covariance."""
    mock, rng, count = Realisations(MOCK), np.random.default_rng(0), 400
    simulator = mock.simulator(mock.start, None)
    draws = np.array([mock.spectra(simulator.draw(rng)).ravel() for _ in range(count)])
    root = np.linalg.cholesky(mock.spectra.gaussian_covariance(simulator.mean_spectra()))
    mean = mock.spectra.expectation(simulator.mean_spectra()).ravel()
    white, signal = np.linalg.solve(root, (draws - mean).T), np.linalg.solve(root, mean)
    error = signal @ white.mean(axis=1) / (signal @ signal)
    noise = f"+/- {100 / np.sqrt(count * signal @ signal):.2f}"
    variances = white.var(axis=1, ddof=1).reshape(-1, len(mock.spectra.edges) - 1).mean(axis=0)
    return [
        runs.report("mean EE against the mixing, % in amplitude", 100 * abs(error), 1, noise),
        runs.report("its chi2 a point", count * np.mean(white.mean(axis=1) ** 2), 1.5),
        runs.report(
            "variance against the analytic one, % in the worst band",
            100 * abs(variances - 1).max(),
            10,
            f"ratios {variances.round(3)}",
        ),
    ]


def published_covariance() -> Array:
    whole = np.loadtxt(runs.SHARED / "kids1000" / "maps" / "covariance_total_SSC_mask_EEEE.txt")
    return whole.reshape(15, 12, 15, 12)[:, USED_BANDS, :, USED_BANDS].reshape(120, 120)


def published() -> list[bool]:
    """The scatter of decoupled lognormal band powers against the covariance of Tröster et al."""
    real = Realisations(REAL)
    draws = real.vectors(real.costly(np.r_[0.745, real.start[1:]]), range(300), STATISTICS[:1])
    ratios = draws.std(axis=0, ddof=1) / np.sqrt(np.diag(published_covariance()))
    ratios = ratios.reshape(-1, BANDS[2]).mean(axis=0)
    label = "scatter against the published errors, % in the worst band"
    return [runs.report(label, 100 * abs(ratios - 1).max(), 10, f"ratios {ratios.round(3)}")]


def skewness() -> list[bool]:
    """Of bin 3's convergence, filtered around multipole 200, at nside 256."""
    mock, rng, found = Realisations(MOCK), np.random.default_rng(0), []
    shells = read_shells(mock.costly(mock.start * ~_is_named(mock, "a")))
    sphere = SphereGeometry(Tiles([[0, 360, -90, 90]]), 256)
    for geometry, count in (sphere, 6), (FlatGeometry.unmasked(64, 900, sphere.pixel_arcmin), 150):
        draw, x = geometry.convergence_sampler(shells.spectra_up_to, 1.0), (geometry.ell / 200) ** 2
        modes = (draw(shells.lensing[2:3], rng) * x * np.exp(-x) for _ in range(count))
        each = [np.mean(m**3) / m.std() ** 3 for m in map(geometry.scalar_maps, modes)]
        found.append((np.mean(each), np.std(each, ddof=1) / np.sqrt(count)))
    (glass, flat), errors = np.transpose(found)
    details = f"GLASS {glass:.3f} +/- {errors[0]:.3f}, flat {flat:.3f} +/- {errors[1]:.3f}"
    return [runs.report("skewness against GLASS, %", 100 * abs(flat / glass - 1), 5, details)]


def projection() -> list[bool]:
    """Noise-free galaxies on the curved sky, measured on the flat strips and on the sphere."""
    mock, rng, ratios = Realisations(MOCK), np.random.default_rng(0), []
    shells, footprint = read_shells(mock.costly(mock.start)), mock.source.footprint
    one = np.ones((1, 1))
    shell = replace(shells, spectra=shells.lensing[4:] ** 2 @ shells.spectra, lensing=one)
    sphere, flat = SphereGeometry(footprint, 512), mock.source.survey.geometry
    surveys = [Survey(geometry, one[0], 0) for geometry in (sphere, flat)]
    simulator = MapSimulator(Survey(sphere, one[0], 0, pixel_window=False), shell, None)
    measures = [PseudoCl(survey, 76, 712, 6, ["EE"]) for survey in surveys]
    # A galaxy takes the shear of its HEALPix pixel, which smooths it only for the flat pixels.
    ell = np.arange(flat.highest_ell + 1)
    smoothed = np.interp(ell, ell[: sphere.highest_ell + 1], sphere.pixel_window**2, right=0)
    means = [
        measures[0].expectation(shell.shear_spectra(sphere.highest_ell) / sphere.pixel_window**2),
        measures[1].expectation(shell.shear_spectra(flat.highest_ell) * smoothed),
    ]
    for _ in range(4):
        rows = galaxies_on(simulator.true_shear(rng), sphere, footprint, 2_000_000, 0, rng)
        curved, projected = (
            measure(bin_catalogue([rows], survey, footprint).maps) / mean
            for measure, survey, mean in zip(measures, surveys, means, strict=True)
        )
        ratios.append((projected / curved).ravel())
    mean, error = np.mean(ratios, axis=0), np.std(ratios, axis=0, ddof=1) / 2
    label = "flat against curved EE, % in the worst band"
    return [
        runs.report(label, 100 * abs(mean - 1).max(), 3, f"{mean.round(3)} +/- {error.round(3)}")
    ]


def gains(fields: str = "lognormal") -> list[bool]:
    """Fisher forecasts in sigma_8, omch2 and the alignments, for the mock's own statistics."""
    draws, slopes, owner = _fisher_draws(Realisations(MOCK, f"shear_maps.fields={fields}"), fields)
    priors = {"fixed": 1e-6, "10%": 0.1, "free": 1e3} if fields == "lognormal" else {"none": 1e-6}
    choices, met = [*((name,) for name in STATISTICS[1:]), STATISTICS[1:]], []
    for added, (label, width) in itertools.product(choices, priors.items()):
        subsets = [np.isin(owner, ("pseudo_cl", *more)) for more in ((), added)]
        ratios = []
        for left_out in range(-1, _GROUPS):  # all the draws, and then a jackknife
            rows, seeds = (v[np.arange(len(v)) % _GROUPS != left_out] for v in (draws, slopes))
            alone, both = (_merit(rows[:, points], seeds[..., points], width) for points in subsets)
            ratios.append(both / alone)
        error = np.std(ratios[1:]) * np.sqrt(_GROUPS - 1)
        print(f"{fields}, {' '.join(added)}, shift {label}: FoM x {ratios[0]:.2f} +/- {error:.2f}")
        if fields == "gaussian":
            met.append(abs(ratios[0] - 1) < max(3 * error, 0.05))
    return met


def _fisher_draws(mock: Realisations, fields: str) -> tuple[Array, Array, Array]:
    """Vectors at the start values, each seed's slopes, and the statistic of each point."""
    kept, seeds = mock.costly(mock.start), range(_DERIVATIVE_DRAWS)
    block = next(mock.draws(kept, range(1)))
    owner = np.concatenate([[name] * len(block["map_statistics", name]) for name in STATISTICS])
    slopes = np.zeros((len(seeds), len(_STEPS), len(owner)))
    for index, (name, size) in enumerate(_STEPS.items()):
        if name != "shift" or fields == "lognormal":
            for sign in (1, -1):
                moved = mock.costly(mock.start + sign * size * _is_named(mock, name))
                slopes[:, index] += sign * mock.vectors(moved, seeds, STATISTICS) / (2 * size)
    slopes[:, -1, owner == "pseudo_cl"] = 0  # the shift leaves the mean spectra exactly as they are
    return mock.vectors(kept, range(1000, 1000 + _COVARIANCE_DRAWS), STATISTICS), slopes, owner


def _merit(draws: Array, slopes: Array, shift_width: float) -> float:
    """The ratio of two of these is the same in S8 and Omega_m as in sigma_8 and omch2.

    Only slopes from different seeds are multiplied, so that their noise adds no information.
    """
    (count, size), seeds, scale = draws.shape, len(slopes), draws.std(axis=0)
    precision = np.linalg.inv(np.cov((draws / scale).T)) * (count - size - 2) / (count - 1)
    slopes = slopes / scale
    total, own = slopes.sum(axis=0), np.einsum("sap,sbp->ab", slopes @ precision, slopes)
    fisher = (total @ precision @ total.T - own) / (seeds * (seeds - 1))
    fisher[3:, 3:] += shift_width**-2
    return float(np.linalg.det(np.linalg.inv(fisher)[:2, :2]) ** -0.5)


def _is_named(mock: Realisations, name: str) -> Array:
    """`a` is the alignments' amplitude, and not HMCode's."""
    varied = mock.pipeline.varied_params
    return np.array([p.name == name and p.section != "halo_model_parameters" for p in varied])
