"""One line, not a traceback, for a mistake that shows while modules are being set up."""

import sys
from pathlib import Path
from types import TracebackType

from sbi_sampler.core.errors import SbiError


def shorten_setup_errors() -> None:
    """CosmoSIS loads samplers after the modules, so ours is not yet there to catch them."""
    if Path(sys.argv[0]).name == "cosmosis" and sys.excepthook is sys.__excepthook__:
        sys.excepthook = _report


def _report(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
    if isinstance(error, SbiError):
        sys.stdout.flush()
        print(f"sbi: ERROR: {error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, stack)
