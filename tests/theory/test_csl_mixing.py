"""Our modules and CSL's, swapped at each boundary. These run where CSL_DIR is set."""

import os

import numpy as np
import pytest
from cosmosis.runtime import Inifile

pytestmark = pytest.mark.skipif("CSL_DIR" not in os.environ, reason="needs CSL_DIR")

# Each stage of the chain: our modules, and CSL's.
STAGES = [
    ("our_camb", "hmcode_eta camb extrapolate_power"),
    ("our_source_nz", "load_nz"),
    ("our_nz_shifts", "correlated_priors photoz_bias"),
    ("our_shear_cl", "project_2d"),
    ("our_xipm", "cl_to_corr"),
    ("our_twopoint_vector", "2pt_like"),
]


@pytest.mark.parametrize("ours", ["101010", "010101", "110011", "001100"])
def test_mixed_chains_match_csl(build, kids, delta_chi2, ours):
    own = Inifile("pipelines/kids1000_mock.ini")
    options = {f"our_{section}.{name}": value for (section, name), value in own}
    modules = [stage[flag == "0"] for stage, flag in zip(STAGES, ours, strict=True)]
    pipeline = build("kids1000_csl", options | {"pipeline.modules": " ".join(modules)})
    csl = np.load(kids / "csl_vectors.npz")
    assert delta_chi2(pipeline.run_parameters(csl["theta"][5]), csl["xi"][5]) < 0.02
