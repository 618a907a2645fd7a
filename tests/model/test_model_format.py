"""Models in released formats must open, and give the same likelihood, in every later release."""

import json
from pathlib import Path

import numpy as np
import pytest

from sbi_sampler import load
from sbi_sampler.model.model import MODEL_FILE

EXPECTED = {
    f"{path.parent.name}/{name}.npz": values
    for path in sorted(Path(__file__).parent.glob("format_*/expected.json"))
    for name, values in json.loads(path.read_text()).items()
}
POINTS = np.array([[0.4, -0.3], [0.0, 0.2], [0.8, 0.3], [-0.6, -0.5]])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_gives_what_it_gave_when_it_was_saved(name):
    model, expected = load(Path(__file__).parent / name), EXPECTED[name]
    assert model.prior.names == ["a", "b"]
    assert model.prior.from_unit(np.array([[0.75, 0.8413]]))[0] == pytest.approx([1, 1], abs=1e-3)
    assert model.log_likelihood(POINTS) == pytest.approx(expected["log_likelihood"], abs=1e-3)
    ramp = np.linspace(-1, 2, len(model.origin.observation))
    assert model.likelihood.summary(ramp) == pytest.approx(expected["summary_of_a_ramp"], abs=1e-3)
    assert model.evidence.log_z == pytest.approx(expected["log_z"], abs=1e-4)
    assert model.sample(size=200).shape == (200, 2)


def test_every_kind_that_can_be_saved_is_in_a_pinned_file():
    pinned = set()
    for path in Path(__file__).parent.glob("format_*/*.npz"):
        with np.load(path) as arrays:
            pinned |= {item["kind"] for item in json.loads(arrays["index"].tobytes())["objects"]}
    assert pinned == {"prior", *MODEL_FILE.kinds}
