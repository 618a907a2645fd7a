"""One trainer for each network. TensorFlow is loaded only when the first is asked for."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.tensorflow import start_tensorflow
from sbi_sampler.estimators.flows.maf import StackedMaf
from sbi_sampler.estimators.flows.weights import StackedDensity

if TYPE_CHECKING:
    from sbi_sampler.estimators.flows.trainer import Trainer


@functools.lru_cache(maxsize=20)
def trainer_for(network: StackedDensity, device: str) -> Trainer:
    """Programs hold no weights, so later rounds and later runs of an equal network share them."""
    name = start_tensorflow(device)
    from sbi_sampler.estimators.flows.trainer import Trainer

    return Trainer(network, name)


def new_flows(
    dimensions: int, conditions: int, depths: tuple[int, ...], device: str, rng: np.random.Generator
) -> tuple[Trainer, Array]:
    """The trainer and initial weights of plain MAFs, with a member for each of `depths`."""
    flow = StackedMaf.random(dimensions, conditions, depths, rng, shaped=False)
    return trainer_for(flow, device), flow.initial_weights(rng)
