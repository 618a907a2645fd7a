"""Errors for misspelt names."""

import difflib
from collections.abc import Collection
from string import digits

from sbi_sampler.core.errors import SbiError

# Physical names are short and alike, so only a near miss among them is a slip of the hand.
NEAR_MISS = 0.8


def require_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        raise SbiError(f"`{name}` is not {what}. {suggestion(name, known)}")


def suggestion(name: str, known: Collection[str], likeness: float = 0.5) -> str:
    """The closest known name, or all of them. `bias_6` is no misspelling of `bias_5`."""
    closest = difflib.get_close_matches(name, known, n=1, cutoff=likeness)
    if closest and closest[0].rstrip(digits) != name.rstrip(digits):
        return f"Did you mean `{closest[0]}`?"
    return f"Choose from: {', '.join(known) or 'none'}."
