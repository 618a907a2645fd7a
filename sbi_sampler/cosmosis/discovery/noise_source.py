"""Decide, from two runs at one point, which modules add the noise and whether reruns are free."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sbi_sampler.core.arrays import same
from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.discovery.trace import Trace
from sbi_sampler.cosmosis.pipeline.redraws import Redrawer
from sbi_sampler.cosmosis.running import ModuleFailure, read_vector, state_of, vector_key
from sbi_sampler.runs.layout import Key, Layout, Part

_TRIAL_DRAWS = 5
# Modules slower than this are never run on trial, since every costly run has to count.
_LONGEST_TRIAL = 0.1
_ALWAYS_CHEAP = 0.005
_CHEAP_SHARE = 0.02


def repeats_noise(part: Part, first: Trace, second: Trace) -> bool:
    return not {*part.simulation} & {*first.differing_keys(second, part.simulated_by)}


def locate_noise(layout: Layout, first: Trace, second: Trace, noise_module: str) -> Layout:
    """`layout` with its redraws set, and without any "theory" that turns out to be noisy."""
    for part in layout.simulated:
        if repeats_noise(part, first, second):
            raise SbiError(
                f"Module {first.steps[part.simulated_by].module.name} gave the same "
                f"{part.simulation[0][1]} for two seeds at one point. It must draw fresh noise "
                "each time, from numpy.random or the block's sbi/seed."
            )
    parts = tuple(
        replace(part, theory=()) if part.simulation and _is_noisy(part, first, second) else part
        for part in layout.parts
    )
    layout = replace(layout, parts=parts)
    if noise_module:
        return _from_named_module(layout, first, second, noise_module)
    if layout.is_declared:
        return layout
    candidate = _redrawn_from(layout, first, second, first_random_module(layout, first, second))
    return candidate if _is_free(candidate, first, second) else layout


def first_random_module(layout: Layout, first: Trace, second: Trace) -> int:
    last = len(first.steps) - 1
    return next((i for i in range(last) if _random_keys(layout, first, second, i)), last)


def _random_keys(layout: Layout, first: Trace, second: Trace, index: int) -> set[Key]:
    """What no later module reads, such as a timer or a likelihood's own draw, is not noise."""
    used = {key for step in first.steps[index + 1 :] for key in step.reads}
    for part in layout.parts:
        used.update(part.simulation if part.simulated_by == index else ())
        used.update((*part.theory, *part.data))
    return used.intersection(first.differing_keys(second, index))


def _is_noisy(part: Part, first: Trace, second: Trace) -> bool:
    if not part.theory:
        return False
    a, b = (read_vector(t.steps[part.read_after].block, part.theory) for t in (first, second))
    draws = [
        read_vector(t.steps[part.simulated_by].block, part.simulation) for t in (first, second)
    ]
    moved, noise = np.abs(a - b), np.abs(draws[0] - draws[1])
    return bool(np.mean(moved > 0.01 * noise + 1e-9 * np.abs(a)) > 0.1)


def _from_named_module(layout: Layout, first: Trace, second: Trace, name: str) -> Layout:
    start = [step.module.name.lower() for step in first.steps].index(name)
    if layout.is_declared or any(part.simulated_by < start for part in layout.simulated):
        raise SbiError(
            f"[sbi] noise_module = {name} must be the module that writes the simulation, or one "
            "before it. If the key is not data_vector/<name>_simulation, set [sbi] simulation."
        )
    return _redrawn_from(layout, first, second, start)


def _redrawn_from(layout: Layout, first: Trace, second: Trace, start: int) -> Layout:
    step, by_method = first.steps[start], False
    if step.method_calls:
        name = state_of(step.module).like_name.lower()
        simulation, theory = vector_key(name, "simulation"), vector_key(name, "theory")
        by_method = (
            _random_keys(layout, first, second, start) <= {simulation}
            and step.has(theory)
            and theory not in first.differing_keys(second, start)
            and same(step.block[theory], step.mean_of_draw(simulation))
        )
    return replace(layout, redraw_from=start, redraws_by_method=by_method)


def _is_free(layout: Layout, first: Trace, second: Trace) -> bool:
    """Modules that add noise to a finished vector must be quick; others must prove it by far."""
    start, end = layout.redraw_from or 0, layout.last_simulator + 1
    seconds = np.min([[step.seconds for step in trace.steps] for trace in (first, second)], axis=0)
    rerun = start + layout.redraws_by_method
    before, noise = seconds[:rerun].sum(), seconds[rerun:end].sum()
    if layout.redraws_by_method or _adds_to_vector(layout, first, start, end):
        allowed = max(_ALWAYS_CHEAP, _CHEAP_SHARE * before)
    elif before > 10 * _ALWAYS_CHEAP:
        allowed = _CHEAP_SHARE / 2 * before
    else:
        return False
    return bool(noise < max(allowed, _LONGEST_TRIAL)) and _redraws_within(layout, second, allowed)


def _adds_to_vector(layout: Layout, trace: Trace, start: int, end: int) -> bool:
    finished = {key for step in trace.steps[:start] for key in step.writes}
    finished -= {key for part in layout.parts for key in part.data}
    sizes = {part.size for part in layout.simulated}
    theories = {key for part in layout.simulated for key in part.theory}
    return any(
        key in theories or (np.ndim(step.block[key]) == 1 and np.size(step.block[key]) in sizes)
        for step in trace.steps[start:end]
        for key in step.reads
        if key in finished and step.has(key)
    )


def _redraws_within(layout: Layout, trace: Trace, allowed: float) -> bool:
    """Whether reruns are that quick at best, and differ: noise can also arrive through a file."""
    redrawer = Redrawer([step.module for step in trace.steps], layout)
    draws, quickest = [], np.inf
    for seed in range(_TRIAL_DRAWS):
        started = time.perf_counter()
        with suppress(ModuleFailure):
            draws.append(redrawer.draw(trace.blocks[redrawer.keep_after + 1], seed))
            quickest = min(quickest, time.perf_counter() - started)
        if time.perf_counter() - started > max(2 * allowed, _LONGEST_TRIAL):
            break
    varied = (any(not same(rows[0], row) for row in rows) for rows in zip(*draws, strict=True))
    return bool(quickest < allowed) and all(varied)
