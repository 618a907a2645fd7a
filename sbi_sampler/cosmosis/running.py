"""Run a pipeline's modules one at a time.

CosmoSIS's own `run` caches blocks under `fast_slow`, which freezes noise, and hides or raises a
module's exception depending on `debug`.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import seed_global_state

Key = tuple[str, str]

SEED_KEY: Key = ("sbi", "seed")
DATA_SECTION = "data_vector"


class ModuleFailure(Exception):
    """The model cannot be computed at this point."""


def reseed(block: DataBlock, seed: int) -> None:
    block[SEED_KEY] = seed
    seed_global_state(seed)


def starting_block(pipeline: Any, theta: Array, seed: int) -> DataBlock:
    block = pipeline.build_starting_block([float(value) for value in theta])
    reseed(block, seed)
    return block


def run_modules(modules: Iterable[Any], block: DataBlock) -> Iterator[DataBlock]:
    """Gives the block after each module."""
    for module in modules:
        try:
            status = module.execute(block)
        except (SbiError, MemoryError):  # not a property of this point, so not a failed point
            raise
        except Exception as error:
            message = " ".join(str(error).split())[:400]
            raise ModuleFailure(
                f"module {module.name} raised {type(error).__name__}: {message}"
            ) from error
        if status is None or status:
            raise ModuleFailure(f"module {module.name} returned status {status}")
        yield block


def run_all(modules: Iterable[Any], block: DataBlock) -> DataBlock:
    for _ in run_modules(modules, block):
        pass
    return block


def read_vector(block: DataBlock, keys: Sequence[Key]) -> Array:
    return np.concatenate([np.ravel(block[key]) for key in keys], dtype=float)


def parse_key(text: str, option: str) -> Key:
    section, _, name = text.lower().partition("/")
    if not (section and name):
        raise SbiError(f"`{option}` must look like section/name, not {text}.")
    return section, name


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
