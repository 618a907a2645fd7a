"""The pipeline behind the format-1 store. Its digest is in that store, so it must not be edited."""

import numpy as np


def setup(options):
    return {}


def execute(block, config):
    slope = block["line", "slope"]
    if slope > 1.8:
        raise ValueError("too steep")
    theory, data = slope * np.array([1.0, 2.0]), np.array([1.0, 2.0])
    block["line", "twice"] = 2 * slope
    block["data_vector", "line_theory"] = theory
    block["data_vector", "line_data"] = data
    block["data_vector", "line_covariance"] = 0.05 * np.eye(2)
    block["likelihoods", "line_like"] = -np.sum((theory - data) ** 2) / 0.1
    return 0
