"""The folder that a run's relative paths start from.

A module may leave it, and then stays where it went, as it does under any other sampler.
"""

from pathlib import Path
from typing import Any


def home_of(ini: Any) -> Path:
    """The working folder when this was first asked, which is before any module has run."""
    return vars(ini).setdefault("sbi_home", Path.cwd())
