"""A trained stack of networks. Evaluating it needs no TensorFlow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array, Tensor, log_sum_exp, namespace_of
from sbi_sampler.core.storage.archive import unsaved
from sbi_sampler.estimators.flows.weights import StackedDensity

_CHUNK = 256  # keeps the hidden layers in cache


@dataclass(frozen=True)
class Ensemble:
    """`held_out` is each row's log-density under members that never trained on it, or NaN."""

    network: StackedDensity
    weights: Array
    shares: Array
    held_out: Array = unsaved()

    @property
    def validation_loss(self) -> float:
        return -float(np.nanmean(self.held_out))

    def log_prob(self, x: Tensor, conditions: Tensor) -> Tensor:
        """The members' densities, added in proportion to their `shares`."""
        log_shares = np.log(self.shares.clip(1e-300))[:, None]
        with np.errstate(divide="ignore"):
            return log_sum_exp(self.member_log_probs(x, conditions) + log_shares, 0)

    def member_log_probs(self, x: Tensor, conditions: Tensor) -> Tensor:
        return member_log_probs(self.network, self.weights, x, conditions)


def member_log_probs(
    network: StackedDensity, weights: Array, x: Tensor, conditions: Tensor
) -> Tensor:
    xp, values = namespace_of(x), for_each_member(network.log_prob, weights, x, conditions)
    return xp.where(xp.isfinite(values), values, xp.zeros_like(values) - np.inf)


def for_each_member(function: Callable[..., Tensor], weights: Array, *inputs: Tensor) -> Tensor:
    """Call a stack's `function` on rows that its members share, in single precision."""
    xp, count = namespace_of(inputs[0]), inputs[0].shape[0]
    flat, size = xp.astype(weights, np.float32), _CHUNK if xp is np else count

    def stacked(rows: Tensor) -> Tensor:
        return xp.broadcast_to(xp.astype(rows, np.float32), (len(weights), *rows.shape))

    with np.errstate(all="ignore"):
        chunks = [
            function(flat, *(stacked(rows[start : start + size]) for rows in inputs))
            for start in range(0, count, size)
        ]
    return xp.astype(xp.concatenate(chunks, 1), np.float64)
