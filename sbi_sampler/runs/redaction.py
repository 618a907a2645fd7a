"""Keep names, paths and parameter values out of what a simulation leaves behind."""

import getpass
import io
import platform
import re
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sbi_sampler.simulation.records import Outcome, Recipe, Request, Simulator

_FOLDERS = re.compile(r"""(?<![\w)\]])(?:\.\.\.)?/(?:[^\s/'"]+/)+""")
_DECIMAL = re.compile(r"[-+]?(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?\d+[eE][-+]?\d+")


@dataclass(frozen=True)
class Redaction:
    """`private` hides the host, the user and folders in a failure; `blind` hides its numbers."""

    private: bool
    blind: bool

    def __call__(self, outcome: Outcome) -> Outcome:
        if (text := outcome.failure) is None or outcome.lost:
            return outcome
        if self.private:
            text = _anonymous(text)
        if self.blind:
            text = _DECIMAL.sub("<number>", text)
        return replace(outcome, failure=text)

    def of_prints(self) -> AbstractContextManager:
        """Late rounds follow the posterior, so a module that prints its input would unblind."""
        return redirect_stdout(io.StringIO()) if self.blind else nullcontext()


@dataclass(frozen=True)
class RedactedRecipe:
    """Redacts where the simulation runs, since only that process knows its host."""

    recipe: Recipe
    redaction: Redaction

    def __call__(self, pipeline: Any) -> Simulator:
        simulator = self.recipe(pipeline)

        def redacted(request: Request) -> Outcome:
            with self.redaction.of_prints():
                return self.redaction(simulator(request))

        return redacted


def _anonymous(text: str) -> str:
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
