"""The stand-in's 270 points with neither their mean nor their covariance exposed."""

import os
import sys

import numpy as np
from cosmosis.datablock import option_section

sys.path.insert(0, os.environ["STANDIN"])
import kids_standin


def setup(options):
    factor = np.linalg.cholesky(np.load(kids_standin.HERE / "covariance.npy"))
    with np.load(options[option_section, "case"]) as case:
        return kids_standin.Theory(), factor, case["data"]


def execute(block, config):
    theory, factor, data = config
    noise = factor @ np.random.default_rng(block["sbi", "seed"]).standard_normal(len(data))
    theta = np.array([block[key] for key in kids_standin.PARAMETERS])
    block["data_vector", "xipm_simulation"] = theory(theta)[0] + noise
    block["data_vector", "xipm_data"] = data
    return 0
