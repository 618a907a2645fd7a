"""Overlay CosmoSIS chains in a corner plot, and print their constraints and differences."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.progress import log_to_console
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.report.chain_samples import ChainSamples, read_samples
from sbi_sampler.report.comparison import comparison
from sbi_sampler.report.constraints import constraints_table

log = logging.getLogger(__name__)

_MOST_BY_DEFAULT = 20
_FORMATS = ("png", "pdf", "svg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("chains", metavar="CHAIN", type=Path, nargs="+", help="a text chain")
    text = "such as s_8 or cosmological_parameters--s_8 (default: all that the chains share)"
    add("--params", metavar="NAME", nargs="+", help=text)
    add("--labels", metavar="TEXT", nargs="+", help="one per chain (default: the file names)")
    text = "drop this fraction, or number of rows, from chains without weights such as emcee's"
    add("--burn", type=float, help=f"{text} (default: the burn-in that each chain shows)")
    text = "a .png, .pdf or .svg (default: NAME_corner.png beside the first chain)"
    add("-o", "--output", metavar="FILE", type=Path, help=text)


def run(args: argparse.Namespace) -> int:
    first = args.chains[0]
    output = args.output or first.parent / f"{first.stem}_corner.png"
    labels = args.labels or _default_labels(args.chains)
    if _format(output) not in _FORMATS:
        raise SbiError(f"Cannot write {output}: end its name in .png, .pdf or .svg.")
    if len(labels) != len(args.chains):
        raise SbiError(
            f"--labels needs one label per chain: {len(args.chains)}, not {len(labels)}."
        )
    if not 0 <= (args.burn or 0) < float("inf"):
        raise SbiError("--burn must be a fraction below 1, or a number of rows.")

    log_to_console()
    chains = [read_samples(path, args.burn) for path in args.chains]
    names = _chosen(chains, args.params) if args.params else _shared(chains)
    truth = {name: value for chain in reversed(chains) for name, value in chain.truth.items()}

    matplotlib.use("agg")  # before GetDist imports pyplot, which would look for a display
    from sbi_sampler.report.corner import corner_plot

    is_blind = any(chain.is_blind for chain in chains)
    legend = [
        label + " (not trusted)" * bool(chain.doubts)
        for chain, label in zip(chains, labels, strict=True)
    ]
    with _silenced() if is_blind else nullcontext():
        _save(corner_plot(chains, names, legend, truth), output)
    if is_blind:
        print("Blind: no values are shown.")
    else:
        for chain, label in zip(chains, labels, strict=True):
            table = constraints_table(
                names, chain.table(names), chain.weights, chain.truth or truth
            )
            print(f"{label}:", *table, sep="\n  ")
    # A classifier would find the tiny error with which one chain's extra outputs are predicted.
    varied = [] if args.params else [name for name in names if name in chains[0].ranges]
    for chain, label in zip(chains[1:], labels[1:], strict=True):
        lines = comparison(chain, chains[0], names, varied or names)
        print(f"{label} against {labels[0]}:", *lines, sep="\n  ")
    for chain in chains:
        for doubt in chain.doubts:
            print(f"NOT TRUSTED: {doubt}")
    print(output)
    return 0


@contextmanager
def _silenced() -> Iterator[None]:
    """GetDist and Matplotlib quote values in what they print, log and warn of."""
    with ExitStack() as stack:
        null = stack.enter_context(Path(os.devnull).open("w"))
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            stack.callback(os.close, saved := os.dup(descriptor))
            stack.callback(os.dup2, saved, descriptor)
            stack.callback(stream.flush)
            os.dup2(null.fileno(), descriptor)
        yield


def _default_labels(paths: list[Path]) -> list[str]:
    stems = [path.stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(map(str, paths))


def _shared(chains: list[ChainSamples]) -> list[str]:
    names = [name for name in chains[0].columns if all(name in c.columns for c in chains)]
    if not names:
        raise SbiError("There is no parameter that is finite and varies in every chain.")
    if len(names) > _MOST_BY_DEFAULT:
        log.info(f"showing the first {_MOST_BY_DEFAULT} of {len(names)} columns; see --params")
    return names[:_MOST_BY_DEFAULT]


def _chosen(chains: list[ChainSamples], wanted: list[str]) -> list[str]:
    names = [_column(chains[0], name.lower().replace("/", "--")) for name in wanted]
    for chain in chains[1:]:
        for name in names:
            _column(chain, name)
    return list(dict.fromkeys(names))


def _column(chain: ChainSamples, name: str) -> str:
    """The full name of a column, which may be given without its section."""
    tails = {column: column.rpartition("--")[2] for column in chain.columns}
    matches = [column for column, tail in tails.items() if name in (column, tail)]
    if len(matches) > 1:
        raise SbiError(f"{name} could be {' or '.join(matches)}. Give the full name.")
    known = tails if "--" in name else tails.values()
    require_known(name, known, f"a column that is finite and varies in {chain.path}")
    return matches[0]


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _save(figure: Figure, path: Path) -> None:
    try:
        with replacing(path) as file:
            figure.savefig(file, format=_format(path), dpi=120, bbox_inches="tight")
    except OSError as error:
        raise SbiError(f"Cannot write {path}: {error.strerror}. Choose another with -o.") from None
