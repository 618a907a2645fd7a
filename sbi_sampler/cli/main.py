"""Choose a subcommand and run it.

A subcommand is a module of `commands` that defines `add_arguments(parser)` and
`run(args) -> int`. The first line of its docstring is its help.
"""

import argparse
import ast
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from sbi_sampler import __version__
from sbi_sampler.core.errors import SbiError
from sbi_sampler.execution.blinding import say_error


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="cosmosis-sbi",
        description="Simulation-based inference for CosmoSIS.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _commands().items():
        subparser = subparsers.add_parser(
            name, help=summary.replace("%", "%%"), description=summary, suggest_on_error=True
        )
        if arguments and arguments[0] == name:
            command = import_module(f"{__package__}.commands.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(arguments)
    try:
        status: int = command.run(args)
        sys.stdout.flush()
        return status
    except SbiError as error:
        say_error(f"cosmosis-sbi: error: {error}")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as after `| head`. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _commands() -> dict[str, str]:
    """Names and help lines. The modules are parsed, because importing some takes seconds."""
    paths = sorted(Path(__file__).with_name("commands").glob("[a-z]*.py"))
    texts = {path.stem: ast.get_docstring(ast.parse(path.read_bytes())) or "" for path in paths}
    return {name: text.partition("\n")[0] for name, text in texts.items()}
