"""Set a pipeline up outside the `cosmosis` command, with the same overrides."""

import argparse
import io
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from cosmosis.runtime import logs
from cosmosis.runtime.config import Inifile
from cosmosis.runtime.module import Module
from cosmosis.runtime.pipeline import LikelihoodPipeline
from cosmosis.runtime.utils import ParseExtraParameters

from sbi_sampler.core.errors import SbiError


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


def load_pipeline(args: argparse.Namespace) -> Any:
    if not Path(args.ini).is_file():
        raise SbiError(f"{args.ini} does not exist.")
    logs.set_verbosity("quiet")
    try:
        with redirect_stdout(io.StringIO()):
            ini = Inifile(args.ini, override=args.params)
            return LikelihoodPipeline(ini, override=args.variables)
    except SbiError:
        raise
    except Exception as error:
        callers = (
            frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)
        )
        culprit = next((f"module {c.name}" for c in callers if isinstance(c, Module)), args.ini)
        message = " ".join(str(error).split())
        raise SbiError(f"Cannot set up {culprit}: {type(error).__name__}: {message}") from None
