"""Give the Bayes factors and probabilities of models that were run on the same data."""

import argparse

from sbi_sampler.cli.sampling_options import RUN_HELP, add_seed_and_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs="+", help=f"two or more, each {RUN_HELP}")
    add("--prior-odds", metavar="WEIGHT", nargs="+", type=float, help="one for each run")
    add_seed_and_device(parser)


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.combine.compare import compare
    from sbi_sampler.core.progress import log_to_console

    log_to_console()
    print(compare(*args.runs, prior_odds=args.prior_odds, seed=args.seed, device=args.device))
    return 0
