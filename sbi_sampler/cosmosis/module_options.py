"""Strict options for the shipped modules."""

from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock, option_section
from cosmosis.runtime.pipeline import LikelihoodPipeline

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import NEAR_MISS, suggestion
from sbi_sampler.execution.exits import shorten_setup_errors

_COSMOSIS_OPTIONS = {"file", "function", "setup", "cleanup"}
_TYPE_NAMES = {bool: "T or F", int: "a whole number", float: "a number", str: "text"}


def read_options(options: DataBlock, **defaults: Any) -> dict[str, Any]:
    """The module's options, refusing any that `defaults` does not name.

    In place of a default, a type marks a required option. A tuple stands for several numbers, as
    many as it holds, and gives None when the option is absent.
    """
    shorten_setup_errors()
    inherited = set(names_in(options, "_cosmosis_default_section"))
    for name in names_in(options, option_section):
        if name not in {*defaults, *inherited, *_COSMOSIS_OPTIONS}:
            hint = suggestion(name, defaults, NEAR_MISS)
            raise SbiError(f"{module_label()} has no option {name}. {hint}")
    return {name: _read_option(options, name, default) for name, default in defaults.items()}


def names_in(block: DataBlock, section: str) -> list[str]:
    return [name for _, name in block.keys(section)] if block.has_section(section) else []


def _read_option(options: DataBlock, name: str, default: Any) -> Any:
    if not options.has_value(option_section, name):
        if isinstance(default, type):
            raise SbiError(f"{module_label()} needs the option {name}.")
        return None if isinstance(default, tuple) else default
    value = options[option_section, name]
    if isinstance(default, tuple):
        if np.shape(value) != (len(default),):
            raise SbiError(f"{module_label()} {name} must be {len(default)} numbers, not {value}.")
        return np.asarray(value, dtype=float)
    kind = default if isinstance(default, type) else type(default)
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not kind:
        raise SbiError(f"{module_label()} {name} must be {_TYPE_NAMES[kind]}, not {value}.")
    return value


def module_label() -> str:
    names = LikelihoodPipeline.module_being_set_up
    return f"[{names[-1]}]" if names else "The module"
