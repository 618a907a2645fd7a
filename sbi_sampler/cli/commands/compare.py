"""Give the Bayes factors and probabilities of models that were run on the same data."""

import argparse

from sbi_sampler.cli.sampling_options import RUN_HELP, add_seed_and_device
from sbi_sampler.core.errors import UNTRUSTED_STATUS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help=f"two or more, each {RUN_HELP}")
    add("--prior-odds", metavar="WEIGHT", nargs="+", type=float, help="one for each run")
    add_seed_and_device(parser)


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.combine.compare import compare
    from sbi_sampler.core.progress import log_to_console

    log_to_console()
    result = compare(*args.runs, prior_odds=args.prior_odds, seed=args.seed, device=args.device)
    print(result)
    return 0 if result.trusted else UNTRUSTED_STATUS
