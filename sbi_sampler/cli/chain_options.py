"""What the commands that read several chains and draw them have in common."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from matplotlib.figure import Figure

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import column_name
from sbi_sampler.core.options import require_known
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.report.chain_samples import ChainSamples, read_samples

_FORMATS = ("png", "pdf", "svg")


def add_chain_options(parser: argparse.ArgumentParser, default_params: str, picture: str) -> None:
    add = parser.add_argument
    text = f"such as s_8 or cosmological_parameters--s_8 (default: {default_params})"
    add("--params", metavar="NAME", nargs="+", help=text)
    add("--labels", metavar="TEXT", nargs="+", help="one per chain (default: the file names)")
    text = "drop this fraction, or number of rows, from chains without weights such as emcee's"
    add("--burn", type=float, help=f"{text} (default: the burn-in that each chain shows)")
    text = f"a .png, .pdf or .svg (default: NAME_{picture}.png beside the first chain)"
    add("-o", "--output", metavar="FILE", type=Path, help=text)


def picture_path(args: argparse.Namespace, picture: str) -> Path:
    first = args.chains[0]
    output: Path = args.output or first.parent / f"{first.stem}_{picture}.png"
    if _format(output) not in _FORMATS:
        raise SbiError(f"Cannot write {output}: end its name in .png, .pdf or .svg.")
    return output


def labelled_chains(args: argparse.Namespace) -> tuple[list[ChainSamples], list[str]]:
    labels = args.labels or _default_labels(args.chains)
    if len(labels) != len(args.chains):
        raise SbiError(
            f"--labels needs one label per chain: {len(args.chains)}, not {len(labels)}."
        )
    if not 0 <= (args.burn or 0) < float("inf"):
        raise SbiError("--burn must be a fraction below 1, or a number of rows.")
    return [read_samples(path, args.burn) for path in args.chains], labels


def chosen_columns(chain: ChainSamples, wanted: list[str]) -> list[str]:
    """Full names, each once. A column may be given without its section."""
    return list(dict.fromkeys(_column(chain, column_name(name)) for name in wanted))


def save_picture(figure: Figure, path: Path) -> None:
    with writing(path) as file:
        figure.savefig(file, format=_format(path), dpi=120, bbox_inches="tight")


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    try:
        with replacing(path) as file:
            yield file
    except OSError as error:
        raise SbiError(f"Cannot write {path}: {error.strerror}. Choose another with -o.") from None


def _default_labels(paths: list[Path]) -> list[str]:
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _column(chain: ChainSamples, name: str) -> str:
    tails = {column: column.rpartition("--")[2] for column in chain.columns}
    matches = [column for column, tail in tails.items() if name in (column, tail)]
    if len(matches) > 1:
        raise SbiError(f"{name} could be {' or '.join(matches)}. Give the full name.")
    known = tails if "--" in name else tails.values()
    require_known(name, known, f"a column that is finite and varies in {chain.path}")
    return matches[0]


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
