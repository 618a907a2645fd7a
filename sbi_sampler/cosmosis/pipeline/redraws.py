"""Draw the user's noise again, without running the modules before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.seeds import derive_seed
from sbi_sampler.cosmosis import running
from sbi_sampler.runs.layout import Layout

_MOST_TRIES_PER_DRAW = 10


@dataclass(frozen=True)
class _MethodCall:
    """Stands in for a `GaussianLikelihood` that has already computed its theory vector."""

    module: Any

    @property
    def name(self) -> str:
        return self.module.name

    def execute(self, block: DataBlock) -> int:
        state = running.state_of(self.module)
        theory = block[running.vector_key(state.like_name, "theory")]
        block[running.vector_key(state.like_name, "simulation")] = state.simulate_data_vector(
            theory
        )
        return 0


class Redrawer:
    """Reruns start from the block as it was after module `keep_after`; -1 is before the first."""

    def __init__(self, modules: Sequence[Any], layout: Layout) -> None:
        assert layout.redraw_from is not None
        self._first, self._parts = layout.redraw_from, layout.simulated
        self._modules = modules[self._first : layout.last_simulator + 1]
        self._steps = list(self._modules)
        if layout.redraws_by_method:
            self._steps[0] = _MethodCall(self._steps[0])
        self.keep_after = self._first if layout.redraws_by_method else self._first - 1

    def draw(self, kept: DataBlock, seed: int) -> list[Array]:
        """One vector for each simulated part."""
        block, vectors = kept.clone(), {}
        running.reseed(block, seed, self._modules)
        for index, _ in enumerate(running.run_modules(self._steps, block), self._first):
            for place, part in enumerate(self._parts):
                if part.simulated_by == index:
                    vectors[place] = running.read_vector(block, part.simulation, part.size)
        return [vectors[place] for place in range(len(self._parts))]

    def fill(self, first: list[Array], kept: DataBlock, count: int, seed: int) -> list[Array]:
        """`count` rows for each simulated part, starting with `first`.

        Only the first draw decides whether a point fails, or its chance of success would be raised
        to the power of `count`. Later draws that fail are drawn again.
        """
        draws = [first]
        for attempt in range(1, _MOST_TRIES_PER_DRAW * count):
            if len(draws) == count:
                break
            try:
                vectors = self.draw(kept, derive_seed(seed, "redraw", attempt))
            except running.ModuleFailure as failure:
                if failure.outcome.lost:
                    raise
                continue
            if all(np.isfinite(vector).all() for vector in vectors):
                draws.append(vectors)
        return [np.resize(rows, (count, len(rows[0]))) for rows in zip(*draws, strict=True)]
