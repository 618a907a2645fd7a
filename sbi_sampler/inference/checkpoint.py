"""What the rounds have learned so far, kept beside the simulations so that they need not relearn.

It only saves time. One that is missing, damaged or from other settings is passed over.
"""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, is_dataclass

from sbi_sampler import __version__
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.seeds import digest
from sbi_sampler.core.settings import Settings
from sbi_sampler.core.storage.archive import Archive
from sbi_sampler.inference.estimate import Estimate
from sbi_sampler.inference.posterior import Round
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.store import Store
from sbi_sampler.simulation.table import AHEAD

_FILE = "learned.npz"
_LEARNING_OPTIONS = ("seed", "method", "mode", "compression", "parameters", "nuisance")


@dataclass(frozen=True)
class Progress:
    """The state after round `number`. `estimates` ends with that round's, and the one before.

    Any that come before those two agree with them.
    """

    number: int = -1
    history: Sequence[Round] = ()
    estimates: Sequence[Estimate] = ()


@dataclass(frozen=True)
class Checkpoint:
    problem: Problem
    settings: Settings
    store: Store

    def load(self) -> Progress:
        if self.store.folder:
            with suppress(SbiError):
                key, progress = _archive().read(self.store.folder / _FILE, self.problem.prior)
                if key == self._key(progress.number):
                    return progress
        return Progress()

    def save(self, progress: Progress) -> None:
        if self.store.folder:
            with suppress(SbiError, KeyError):  # a full disk, or a class from outside the package
                _archive().write(self.store.folder / _FILE, (self._key(progress.number), progress))

    def _key(self, number: int) -> str:
        """All that the first rounds depend on, down to which of their simulations worked."""
        settings, store = self.settings, self.store
        options = [getattr(settings, name) for name in _LEARNING_OPTIONS]
        options += [settings.simulations] * (settings.mode != "active")
        options += [self.problem.cheap[1].tobytes()] if self.problem.cheap else []
        batches = [b for b in store.batches.values() if b.round + (b.purpose == AHEAD) <= number]
        outcomes = [(r.index, o.failure is None, o.lost) for _, r, o in store.finished(batches)]
        return digest([__version__, options, astuple(self.problem.compression), outcomes])


def _archive() -> Archive:
    """Of every dataclass in the package, so that a new learner has nothing to register."""
    kinds = {
        f"{name}.{item.__name__}": item
        for name, module in list(sys.modules.items())
        if name.startswith("sbi_sampler.")
        for item in vars(module).values()
        if isinstance(item, type) and is_dataclass(item) and item.__module__ == name
    }
    return Archive("cosmosis-sbi checkpoint", 1, kinds)
