"""Print where the sampler's plug-in file, or a shipped folder, is installed."""

import argparse
from pathlib import Path

FOLDERS = ("modules", "pipelines", "ini")
_PACKAGE = Path(__file__).resolve().parents[2]
PLUGIN = _PACKAGE / "cosmosis" / "plugin.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "what",
        choices=("sampler", *FOLDERS),
        help="sampler is the file for [runtime] import_samplers",
    )


def run(args: argparse.Namespace) -> int:
    print(PLUGIN if args.what == "sampler" else shipped_folder(args.what))
    return 0


def shipped_folder(name: str) -> Path:
    """Inside the package when it came from a wheel, and beside it in a checkout."""
    bundled = _PACKAGE / "bundled" / name
    return bundled if bundled.is_dir() else _PACKAGE.parent / name
