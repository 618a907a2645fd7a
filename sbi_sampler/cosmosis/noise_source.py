"""Decide, from two runs at one point, which modules add the noise and whether reruns are free."""

from dataclasses import replace

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis.discovery import draws_declared_gaussian
from sbi_sampler.cosmosis.layout import Layout
from sbi_sampler.cosmosis.running import read_vector
from sbi_sampler.cosmosis.trace import Trace


def locate_noise(layout: Layout, first: Trace, second: Trace, noise_module: str) -> Layout:
    """`layout` with `redraw_from` set, and without any "theory" that turns out to be noisy."""
    parts = list(layout.parts)
    for index, part in enumerate(parts):
        if part.simulation is None:
            continue
        if part.simulation not in first.differing_keys(second, part.simulated_by):
            module = first.steps[part.simulated_by].module.name
            raise SbiError(
                f"Module {module} gave the same {part.simulation[1]} for two seeds at one point. It "
                "must draw fresh noise each time, from numpy.random or the block's sbi/seed."
            )
        if part.theory:
            a, b = (read_vector(trace.block, part.theory) for trace in (first, second))
            if not np.allclose(a, b, rtol=1e-6, atol=1e-9 * np.abs(a).max()):
                parts[index] = replace(part, theory=())

    last = max(part.simulated_by for part in parts)
    if noise_module:
        names = [step.module.name.lower() for step in first.steps[: last + 1]]
        require_known(noise_module, names, "a module at or before the one that simulates")
        start: int | None = names.index(noise_module)
    else:
        start = next(i for i in range(last + 1) if _is_random(layout, first, second, i))
        start = start if _is_cheap(layout, first, second, start, last) else None
    return replace(layout, parts=tuple(parts), redraw_from=start)


def _is_random(layout: Layout, first: Trace, second: Trace, index: int) -> bool:
    keys = first.differing_keys(second, index)
    is_simulator = any(part.simulated_by == index for part in layout.parts)
    if draws_declared_gaussian(first.steps[index].module) and not is_simulator:
        # Its own draw matters only if a later module builds on it.
        later_reads = {key for step in first.steps[index + 1 :] for key in step.reads}
        keys = [key for key in keys if key in later_reads or not key[1].endswith("_simulation")]
    return bool(keys)


def _is_cheap(layout: Layout, first: Trace, second: Trace, start: int, last: int) -> bool:
    """Modules that only add noise to a finished vector are cheap; others must prove it by far."""
    seconds = np.min([[step.seconds for step in trace.steps] for trace in (first, second)], axis=0)
    theory_seconds, noise_seconds = seconds[:start].sum(), seconds[start : last + 1].sum()
    finished = {key for step in first.steps[:start] for key in step.writes}
    sizes = {part.size for part in layout.parts}
    adds_to_vector = any(
        key in finished and np.ndim(step.block[key]) == 1 and np.size(step.block[key]) in sizes
        for step in first.steps[start : last + 1]
        for key in step.reads
    )
    if adds_to_vector:
        return bool(noise_seconds < max(0.005, 0.02 * theory_seconds))
    return bool(theory_seconds > 0.05 and noise_seconds < 0.01 * theory_seconds)
