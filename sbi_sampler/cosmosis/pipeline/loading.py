"""Set a pipeline up outside the `cosmosis` command, with the same overrides."""

import argparse
import io
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from cosmosis.runtime import logs
from cosmosis.runtime.config import Inifile
from cosmosis.runtime.module import Module
from cosmosis.runtime.pipeline import LikelihoodPipeline
from cosmosis.runtime.utils import ParseExtraParameters

from sbi_sampler.core.errors import SbiError
from sbi_sampler.cosmosis.options import is_blind
from sbi_sampler.cosmosis.pipeline.home import home_of
from sbi_sampler.execution.blinding import channels_closed


def add_pipeline_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ini", help="the pipeline's parameter file")
    for flags, what in ((("-p", "--params"), "parameter"), (("-v", "--variables"), "values")):
        parser.add_argument(
            *flags,
            nargs="*",
            action=ParseExtraParameters,
            metavar="SECTION.NAME=VALUE",
            help=f"override the {what} file, as for cosmosis",
        )


@contextmanager
def loaded_pipeline(args: argparse.Namespace) -> Iterator[Any]:
    """If it is blind, nothing that its modules print is shown."""
    if not Path(args.ini).is_file():
        raise SbiError(f"{args.ini} does not exist.")
    logs.set_verbosity("quiet")
    with _setting_up(args.ini):
        ini = Inifile(args.ini, override=args.params)
    with chdir(home_of(ini)), channels_closed(is_blind(ini)):
        with _setting_up(args.ini):
            pipeline = LikelihoodPipeline(ini, override=args.variables)
        yield pipeline


@contextmanager
def _setting_up(ini: str) -> Iterator[None]:
    try:
        with redirect_stdout(io.StringIO()):
            yield
    except SbiError:
        raise
    except Exception as error:
        callers = (
            frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)
        )
        culprit = next((f"module {c.name}" for c in callers if isinstance(c, Module)), ini)
        message = " ".join(str(error).split())
        raise SbiError(f"Cannot set up {culprit}: {type(error).__name__}: {message}") from None
