"""A fingerprint maps labels to digests, so it can say what changed without holding a path."""

from sbi_sampler.core.settings import SECTION

type Fingerprint = dict[str, str]
ANYTHING = "any"
SOURCE = "source file "


SEED_LABEL = f"[{SECTION}] seed"


def changes(stored: Fingerprint, current: Fingerprint) -> list[str]:
    def differs(label: str) -> bool:
        if label.startswith(SOURCE) and not (label in stored and label in current):
            return False  # a helper that is imported late is seen only sometimes
        values = {stored.get(label), current.get(label)}
        return len(values) > 1 and ANYTHING not in values

    changed = [label for label in {**stored, **current} if differs(label)]
    return [label for label in changed if not label.startswith(SOURCE)] or changed
