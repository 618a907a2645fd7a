"""Overlay CosmoSIS chains in a corner plot, and print their constraints and differences."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

import matplotlib

from sbi_sampler.cli import chain_options
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.progress import log_to_console
from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.report.comparison import comparison
from sbi_sampler.report.constraints import constraints_table

log = logging.getLogger(__name__)

_MOST_BY_DEFAULT = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("chains", metavar="CHAIN", type=Path, nargs="+", help="a text chain")
    chain_options.add_chain_options(parser, "all that the chains share", "corner")


def run(args: argparse.Namespace) -> int:
    output = chain_options.picture_path(args, "corner")
    log_to_console()
    chains, labels = chain_options.labelled_chains(args)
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
        chain_options.save_picture(corner_plot(chains, names, legend, truth), output)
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


def _shared(chains: list[ChainSamples]) -> list[str]:
    names = [name for name in chains[0].columns if all(name in c.columns for c in chains)]
    if not names:
        raise SbiError("There is no parameter that is finite and varies in every chain.")
    if len(names) > _MOST_BY_DEFAULT:
        log.info(f"showing the first {_MOST_BY_DEFAULT} of {len(names)} columns; see --params")
    return names[:_MOST_BY_DEFAULT]


def _chosen(chains: list[ChainSamples], wanted: list[str]) -> list[str]:
    for chain in chains:
        wanted = chain_options.chosen_columns(chain, wanted)
    return wanted
