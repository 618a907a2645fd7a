"""Tabulate and plot how chains differ from a fiducial one, with shifts in sigma."""

import argparse
from pathlib import Path

from sbi_sampler.cli import chain_options
from sbi_sampler.combine.variations.shifts import variations
from sbi_sampler.combine.variations.tables import latex_table, text_table
from sbi_sampler.combine.variations.whiskers import whisker_plot
from sbi_sampler.core.errors import UNTRUSTED_STATUS, SbiError
from sbi_sampler.core.names import SUFFIX
from sbi_sampler.core.progress import log_to_console
from sbi_sampler.report.chain_samples import ChainSamples

_MOST_CHAINS = 100
_USUAL = [f"cosmological_parameters--{name}" for name in ("s_8", "omega_m")]
_MOST_BY_DEFAULT = 3
_MARK = b"% Written by cosmosis-sbi variations\n"  # so that `-o paper.pdf` spares paper.tex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a text chain, or the .sbi folder beside one; the first is the fiducial analysis"
    parser.add_argument("chains", metavar="CHAIN", type=_chain_path, nargs="+", help=text)
    default = f"s_8 and omega_m, or else the first {_MOST_BY_DEFAULT}"
    chain_options.add_chain_options(parser, default, "variations")
    parser.epilog = "The LaTeX table is written beside the plot, with the suffix .tex."


def run(args: argparse.Namespace) -> int:
    if not 2 <= len(args.chains) <= _MOST_CHAINS:
        raise SbiError(
            f"Give the fiducial chain and then its variations: 2 to {_MOST_CHAINS} in all."
        )
    picture = chain_options.picture_path(args, "variations")
    log_to_console()
    chains, labels = chain_options.labelled_chains(args)
    names = chain_options.chosen_columns(chains[0], args.params or _default_names(chains[0]))
    table = variations(chains, labels, names)
    latex, latex_path = latex_table(table), picture.with_suffix(".tex")
    if latex_path.is_file() and not latex_path.read_bytes().startswith(_MARK):
        raise SbiError(
            f"{latex_path} was not written by this command. Choose another name with -o."
        )
    with chain_options.writing(latex_path) as file:
        file.write(_MARK + latex.encode())
    chain_options.save_picture(whisker_plot(table), picture)
    doubts = [f"NOT TRUSTED: {doubt}" for chain in chains for doubt in chain.doubts]
    print(text_table(table), *doubts, latex_path, picture, sep="\n")
    return UNTRUSTED_STATUS if doubts else 0


def _chain_path(text: str) -> Path:
    path = Path(text)
    return path.with_suffix(".txt") if path.suffix == SUFFIX else path


def _default_names(fiducial: ChainSamples) -> list[str]:
    if not fiducial.columns:
        raise SbiError(f"There is no parameter that is finite and varies in {fiducial.path}.")
    usual = [name for name in _USUAL if name in fiducial.columns]
    return usual or list(fiducial.columns)[:_MOST_BY_DEFAULT]
