"""A mildly non-linear model of any size, with a declared covariance or as a black box."""

import numpy as np
from cosmosis.datablock import option_section


def setup(options):
    parameters, points = (options[option_section, name] for name in ("parameters", "points"))
    rng = np.random.default_rng(0)
    design = 5 * rng.standard_normal((points, parameters)) / np.sqrt(points)
    is_declared = options[option_section, "declared"]
    return design, rng.standard_normal(points), np.eye(points) if is_declared else None


def execute(block, config):
    design, data, covariance = config
    theta = np.array([block["model", f"p{index}"] for index in range(design.shape[1])])
    mean = design @ (theta + 0.1 * theta * theta[0])
    block["data_vector", "model_data"] = data
    if covariance is None:
        noise = np.random.default_rng(block["sbi", "seed"]).standard_normal(len(data))
        block["data_vector", "model_simulation"] = mean + noise
    else:
        block["data_vector", "model_theory"] = mean
        block["data_vector", "model_covariance"] = covariance
    return 0
