"""Measure the tension between the runs of two independent data sets."""

import argparse

from sbi_sampler.cli.sampling_options import RUN_HELP, add_nested_options
from sbi_sampler.core.errors import UNTRUSTED_STATUS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", metavar="RUN", nargs=2, help=RUN_HELP)
    text = "parameters of which each run has its own, such as 'nofz_shifts/*'"
    add("--separate", metavar="NAME", nargs="+", action="extend", default=[], help=text)
    text = "parameters outside cosmological_parameters that are one and the same in both runs"
    add("--shared", metavar="NAME", nargs="+", action="extend", default=[], help=text)
    add("--other-terms", help="keep or drop the likelihood terms that have no data vector")
    add_nested_options(parser, "write the joint posterior's dead points, for anesthetic")


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.combine.tension import tension
    from sbi_sampler.core.progress import log_to_console
    from sbi_sampler.cosmosis.output import dead_points
    from sbi_sampler.report.constraints import constraints_table
    from sbi_sampler.runs.named_run import named_runs

    log_to_console()
    blind = dead_points.may_be_blind(runs := named_runs(args.runs))
    if args.output:
        dead_points.require_free_root(args.output)
    names = ("separate", "shared", "other_terms", "live_points", "seed", "device")
    result = tension(*runs, **{name: getattr(args, name) for name in names})
    if result.trusted and not blind:
        print("joint posterior:", *constraints_table(result.names, result.samples), "", sep="\n")
    print(result)
    if args.output:
        dead_points.write_dead_points(args.output, result.joint, blind=blind)
        print(f"wrote the dead points, for anesthetic.read_chains({str(args.output)!r})")
    return 0 if result.trusted else UNTRUSTED_STATUS
