"""Keep names, paths and parameter values out of what a simulation leaves behind."""

import getpass
import platform
import re
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sbi_sampler.execution.blinding import channels_closed, without_values
from sbi_sampler.simulation.records import Outcome, Recipe, Simulator

_FOLDERS = re.compile(r"""(?<![\w)\]])(?:\.\.\.)?/(?:[^\s/'"]+/)+""")


@dataclass(frozen=True)
class Redaction:
    """`private` hides the host, the user and folders in a failure; `blind` hides its numbers."""

    private: bool
    blind: bool

    def __call__(self, outcome: Outcome) -> Outcome:
        return outcome.changed(self._of_row)

    def _of_row(self, outcome: Outcome) -> Outcome:
        if (text := outcome.failure) is None:
            return outcome
        if self.private:
            text = anonymous(text)
        if self.blind:
            text = without_values(text)
        return replace(outcome, failure=text)

    def of_prints(self) -> AbstractContextManager:
        return channels_closed(self.blind)


@dataclass(frozen=True)
class RedactedRecipe:
    """Redacts where the simulation runs, since only that process knows its host."""

    recipe: Recipe
    redaction: Redaction

    def __call__(self, pipeline: Any) -> Simulator:
        simulator = self.recipe(pipeline)
        return lambda request: self.redaction(simulator(request))


def anonymous(text: str) -> str:
    host = platform.node()
    names = {host: "<host>", host.partition(".")[0]: "<host>"}
    folders = [Path.cwd()]
    with suppress(KeyError, OSError, RuntimeError):  # a container's user may have no name
        names[getpass.getuser()] = "<user>"
        folders.append(Path.home())
    for folder in folders:  # by name first, as these may hold spaces
        if folder != folder.parent:
            text = text.replace(str(folder), "...")
    text = _FOLDERS.sub(".../", text)
    for name, stand_in in names.items():
        if name:
            text = re.sub(rf"(?<![A-Za-z0-9<]){re.escape(name)}(?![A-Za-z0-9])", stand_in, text)
    return text
