"""Print a run's evidence and its Occam split, and check it by nested sampling."""

import argparse

from sbi_sampler.cli.sampling_options import RUN_HELP, add_nested_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    text = "repeat it with the nested sampler, and write the dead points for anesthetic"
    parser.add_argument("--nested", action="store_true", help=text)
    add_nested_options(parser, "of the dead points (default: `nested` in the run's folder)")


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.core.errors import SbiError
    from sbi_sampler.runs.named_run import NamedRun

    if not args.nested and (args.output or args.live_points is not None):
        raise SbiError("--output and --live-points need --nested.")
    named = NamedRun.of(args.run)
    print(f"stored: {named.evidence}", flush=True)
    for doubt in named.doubts:
        print(f"NOT TRUSTED: {doubt}")
    if not args.nested:
        return 0

    from sbi_sampler.combine.nested_evidence import evidence_of, nested_sample
    from sbi_sampler.core.progress import log_to_console
    from sbi_sampler.cosmosis.output import dead_points

    log_to_console()
    assert named.folder
    dead_points.require_free_root(root := args.output or named.folder / "nested")
    nested = nested_sample(named, live_points=args.live_points, seed=args.seed, device=args.device)
    print(f"nested: {evidence_of(nested, named.evidence.of)}")
    print("The nested error is the sampler's alone; the stored one includes the model's.")
    dead_points.write_dead_points(root, nested, blind=dead_points.may_be_blind([named]))
    print(f"wrote the dead points, for anesthetic.read_chains({str(root)!r})")
    return 0
