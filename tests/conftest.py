import logging
import os
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from tests.toys.toy import Toy

pytest.register_assert_rewrite("tests.toys.toy_project")

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def repo():
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the ../shared folder")
    return folder


@pytest.fixture
def toy(tmp_path):
    return Toy.create(tmp_path / "my project")


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """A finished serial run, to compare with. It must not be changed."""
    toy = Toy.create(tmp_path_factory.mktemp("unbroken") / "my project")
    toy.run()
    return toy


@pytest.fixture
def finished(unbroken, tmp_path):
    """That run, moved to another folder."""
    return unbroken.copy(tmp_path / "moved")


@pytest.fixture
def exact_samples():
    """Posterior draws from a fine grid over a flat prior in one or two parameters."""

    def draw(ranges, log_likelihood, size=20_000):
        cells = 200_000 if len(ranges) == 1 else 700
        axes = [low + (np.arange(cells) + 0.5) / cells * (high - low) for low, high in ranges]
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(ranges))
        rng = np.random.default_rng(0)
        rows = rng.choice(len(grid), size, p=special.softmax(log_likelihood(grid)))
        widths = np.ptp(ranges, axis=1) / cells
        return grid[rows] + widths * rng.uniform(-0.5, 0.5, (size, len(ranges)))

    return draw


def projections(samples, exact):
    """Both, along the axes and along random directions."""
    count = exact.shape[1]
    whitening = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.cov(exact.T)))).T
    mixtures = whitening @ np.random.default_rng(0).standard_normal((count, 2 * count))
    directions = np.hstack([np.eye(count), mixtures])
    return samples @ directions, exact @ directions


@pytest.fixture
def distance():
    """The largest Kolmogorov-Smirnov distance.

    Two samples of one distribution give about 0.02; a shift of 0.1 sigma gives 0.04.
    """
    return lambda *pair: stats.ks_2samp(*projections(*pair), method="asymp").statistic.max()


@pytest.fixture
def width_error():
    """The largest relative error of a standard deviation, which `distance` hardly sees."""

    def largest(samples, exact):
        ours, right = projections(samples, exact)
        return np.abs(ours.std(axis=0) / right.std(axis=0) - 1).max()

    return largest


@pytest.fixture(autouse=True)
def console_kept():
    """A command takes the package's logger over."""
    logger = logging.getLogger("sbi_sampler")
    handlers, propagate, level = logger.handlers, logger.propagate, logger.level
    yield
    logger.handlers, logger.propagate = handlers, propagate
    logger.setLevel(level)


@pytest.fixture
def folder_with_spaces(tmp_path, monkeypatch):
    (folder := tmp_path / "my analysis").mkdir()
    monkeypatch.chdir(folder)
