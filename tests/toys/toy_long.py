"""A black box of many points, whose models are linear, so that their evidences are known."""

import numpy as np
from cosmosis.datablock import option_section
from scipy import stats

X = np.linspace(-1, 1, 60)
SHAPES = {"slope": X, "bend": X**2 - 1 / 3}
COVARIANCE = 0.25 * 0.5 ** np.abs(np.subtract.outer(range(60), range(60)))
FACTOR = np.linalg.cholesky(COVARIANCE)


def observation(seed):
    return 0.3 + 0.5 * X + FACTOR @ np.random.default_rng(seed).standard_normal(len(X))


def log_bayes_factor(seed=0, summary=lambda vectors: vectors):
    """Of a + b * slope over a + b * bend under unit normal priors, given a linear `summary`."""
    weights = (summary(np.eye(len(X))) - summary(np.zeros(len(X)))).T
    slope, bend = (
        stats.multivariate_normal(
            cov=weights @ (COVARIANCE + 1 + np.outer(shape, shape)) @ weights.T
        )
        for shape in SHAPES.values()
    )
    return slope.logpdf(weights @ observation(seed)) - bend.logpdf(weights @ observation(seed))


def setup(options):
    data = observation(options.get_int(option_section, "data_seed", 0))
    return SHAPES[options[option_section, "shape"]], data, options[option_section, "noise"]


def execute(block, config):
    shape, data, noise = config
    mean, rng = (
        block["p", "a"] + block["p", "b"] * shape,
        np.random.default_rng(block["sbi", "seed"]),
    )
    block["data_vector", "long_data"] = data
    if noise == "declared":
        block["data_vector", "long_theory"], block["data_vector", "long_covariance"] = (
            mean,
            COVARIANCE,
        )
    else:
        block["data_vector", "long_simulation"] = mean + FACTOR @ rng.standard_normal(len(X))
    return 0
