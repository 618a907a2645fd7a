"""Run a pipeline's modules one at a time.

CosmoSIS's own `run` caches blocks under `fast_slow`, which freezes noise, and hides or raises a
module's exception depending on `debug`.
"""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError, blames_the_set_up
from sbi_sampler.core.seeds import derive_seed, seed_global_state
from sbi_sampler.runs.layout import Key
from sbi_sampler.simulation.records import Outcome

SEED_KEY: Key = ("sbi", "seed")
DATA_SECTION = "data_vector"
LIKELIHOODS = "likelihoods"
_FAULTS_OF_THE_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.ENOMEM)


class ModuleFailure(Exception):
    """The model cannot be computed at this point."""

    @property
    def outcome(self) -> Outcome:
        return Outcome(failure=str(self), lost=blames_the_set_up(self))


def vector_key(name: str, role: str) -> Key:
    return DATA_SECTION, f"{name}_{role}"


def like_key(term: str) -> Key:
    return LIKELIHOODS, f"{term}_like"


def parse_key(text: str, option: str) -> Key:
    section, _, name = text.lower().partition("/")
    if not (section and name):
        raise SbiError(f"`{option}` must look like section/name, not {text}.")
    return section, name


def state_of(module: Any) -> Any:
    """What the module's `setup` returned."""
    return getattr(module, "data", None)


def reseed(block: DataBlock, seed: int, modules: Iterable[Any]) -> None:
    """Left alone, a generator that a module made at set-up would repeat itself on every rank."""
    block[SEED_KEY] = seed
    seed_global_state(seed)
    for module in modules:
        for number, held in enumerate(_generators_of(module)):
            own = derive_seed(seed, module.name, number)
            if isinstance(held, np.random.RandomState):
                held.seed(own)
            else:
                held.bit_generator.state = type(held.bit_generator)(own).state


def _generators_of(module: Any) -> list[np.random.Generator | np.random.RandomState]:
    state = state_of(module)
    held = [state, *getattr(state, "__dict__", {}).values()]
    if isinstance(state, dict | list | tuple):
        held += state.values() if isinstance(state, dict) else state
    held += getattr(getattr(module, "library", None), "__dict__", {}).values()
    return [item for item in held if isinstance(item, np.random.Generator | np.random.RandomState)]


def starting_block(pipeline: Any, theta: Array, seed: int) -> DataBlock:
    block = pipeline.build_starting_block([float(value) for value in theta])
    reseed(block, seed, pipeline.modules)
    return block


def run_modules(modules: Iterable[Any], block: DataBlock) -> Iterator[DataBlock]:
    """Gives the block after each module."""
    for module in modules:
        with failures_named(module):
            status = module.execute(block)
        if status is None or status:
            raise ModuleFailure(f"module {module.name} returned status {status}")
        yield block


@contextmanager
def failures_named(module: Any) -> Iterator[None]:
    try:
        yield
    except SbiError, MemoryError:  # not a property of this point, so not a failed point
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _FAULTS_OF_THE_MACHINE:
            raise SbiError(f"The machine failed in module {module.name}: {error}") from error
        message = " ".join(str(error).split())[:400]
        raise ModuleFailure(
            f"module {module.name} raised {type(error).__name__}: {message}"
        ) from error


def run_all(modules: Iterable[Any], block: DataBlock) -> DataBlock:
    for _ in run_modules(modules, block):
        pass
    return block


def read_vector(block: DataBlock, keys: Sequence[Key], size: int | None = None) -> Array:
    """The values of `keys`, flattened and joined."""
    require_written(block, keys)
    try:
        vector = np.concatenate([np.ravel(block[key]) for key in keys], dtype=float)
    except TypeError:
        raise ModuleFailure(f"{'/'.join(keys[0])} does not hold real numbers") from None
    if size not in (None, len(vector)):
        raise ModuleFailure(f"{'/'.join(keys[0])} has {len(vector)} points, not {size}")
    return vector


def require_written(block: DataBlock, keys: Iterable[Key]) -> None:
    for key in keys:
        if not block.has_value(*key):
            raise ModuleFailure(f"no module wrote {'/'.join(key)}")


def extra_output_names(pipeline: Any) -> list[str]:
    return [name.lower() for name in pipeline.output_names()[pipeline.nvaried :]]


def extra_outputs(pipeline: Any, block: DataBlock) -> Array:
    """The `extra_output` values, with NaN for what is missing or is not the declared numbers."""
    columns = [np.empty(0)]
    for section, declared in pipeline.extra_saves:
        name, _, length = declared.partition("#")
        size = int(length or 1)
        value = np.ravel(block[section, name]) if block.has_value(section, name) else np.empty(0)
        is_usable = value.size == size and value.dtype.kind in "fiub"
        columns.append(value if is_usable else np.full(size, np.nan))
    return np.concatenate(columns, dtype=float)
