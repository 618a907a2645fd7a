"""Errors for misspelt names."""

import difflib
from collections.abc import Collection

from sbi_sampler.core.errors import SbiError


def require_known(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        closest = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
        hint = f"Did you mean `{closest[0]}`?" if closest else f"Choose from: {', '.join(known)}."
        raise SbiError(f"`{name}` is not {what}. {hint}")
