"""Simulation-based inference for CosmoSIS. `infer` is the way in from Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sbi_sampler.api.inference import infer
    from sbi_sampler.combine.compare import compare
    from sbi_sampler.combine.nested_evidence import nested_sample
    from sbi_sampler.combine.tension import tension
    from sbi_sampler.core.errors import SbiError
    from sbi_sampler.core.priors import Prior
    from sbi_sampler.core.target import Target
    from sbi_sampler.model.model import load
    from sbi_sampler.report.page import write_report

__all__ = [
    "Prior",
    "SbiError",
    "Target",
    "compare",
    "infer",
    "load",
    "nested_sample",
    "tension",
    "write_report",
]
__version__ = "0.4.0"

_HOMES = {
    "Prior": "core.priors",
    "SbiError": "core.errors",
    "Target": "core.target",
    "compare": "combine.compare",
    "infer": "api.inference",
    "load": "model.model",
    "nested_sample": "combine.nested_evidence",
    "tension": "combine.tension",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line and the modules start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
