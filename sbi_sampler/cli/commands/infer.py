"""Analyse a new observation, scale cut or narrower prior with a run's stored simulations."""

import argparse
import logging
import re
from pathlib import Path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # argparse would take a limit such as -1e-3 for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="the old run's chain, or its .sbi folder")
    add("-o", "--output", metavar="CHAIN", type=Path, help="default: RUN_infer_N.txt, a free name")
    add("--observation", metavar="FILE", type=Path, help="text, .npy, or a mock's .npz")
    for flag, text in (("--keep", "use only these points"), ("--drop", "leave these points out")):
        text += ", counted from 0: such as 0-8 12"
        add(flag, metavar="POINTS", nargs="+", action="extend", default=[], help=text)
    add("--mask", metavar="FILE", type=Path, help="1 for each stored point to keep, otherwise 0")
    for flag, numbers, text in (
        ("--limit", ("LOW", "HIGH"), "narrow the range of section/name"),
        ("--gaussian", ("MEAN", "SIGMA"), "replace the prior of section/name, within its range"),
    ):
        add(flag, metavar=("NAME", *numbers), nargs=3, action="append", default=[], help=text)
    add("--method", help="nle (the default), npe, nre, nje or linear")
    add("--amortised", action="store_true", help="train a model that answers any observation")
    add("--seed", type=int, help="for the training and the samples (default: 0)")
    add("--samples", type=int, metavar="N", help="rows in the chain (default: 6000)")
    add("--device", help="auto, cpu or gpu")
    add("--blind", action=argparse.BooleanOptionalAction, help="default: as the old run was")
    add("--no-report", dest="report", action="store_false", help="write no HTML report")


def run(args: argparse.Namespace) -> int:
    import numpy as np

    from sbi_sampler.core.errors import UNTRUSTED_STATUS, SbiError
    from sbi_sampler.core.progress import log_to_console
    from sbi_sampler.core.storage.matrix_file import read_vector
    from sbi_sampler.cosmosis.options import SamplerSettings
    from sbi_sampler.cosmosis.output import infer_run
    from sbi_sampler.methods.choose import require_method
    from sbi_sampler.runs import data_changes
    from sbi_sampler.runs.drive import analyse_existing
    from sbi_sampler.runs.folder import named_store
    from sbi_sampler.runs.manifest import stored_problem
    from sbi_sampler.runs.prior_changes import with_narrower_prior
    from sbi_sampler.runs.redaction import Redaction

    log_to_console()
    store = named_store(args.run)
    output = infer_run.free_output(store, args.output)
    blind = infer_run.stays_blind(store) if args.blind is None else args.blind
    options = {
        name: getattr(args, name) for name in ("method", "seed", "samples", "device", "report")
    }
    mode = "amortised" if args.amortised else "batch"
    settings = SamplerSettings.from_options({**options, "mode": mode, "blind": blind})
    require_method(settings)
    if settings.method == "paper":
        raise SbiError("method = paper needs new simulations, for its derivatives.")
    problem = stored_problem(store).without_declared_draws()
    problem = with_narrower_prior(problem, args.limit, args.gaussian)
    keep = data_changes.kept_points(len(problem.observation), args.keep, args.drop, args.mask)
    if not store.attempts().worked.any():
        raise SbiError(f"{store.folder} holds no simulation that worked.")
    theta = np.array([request.theta for _, request, _ in store.finished()])
    outcomes = [Redaction(private=False, blind=blind)(row[2]) for row in store.finished()]

    observation = problem.observation[keep]
    if args.observation:
        observation = data_changes.cut_to(keep, read_vector(args.observation), args.observation)
    if args.observation or not keep.all():
        problem, outcomes = data_changes.with_data(store, problem, outcomes, keep, observation)
    if waiting := len(store.unfinished()):
        log.warning(f"{waiting} planned simulations have not finished, and are left out.")
    log.info(f"{len(theta)} stored simulations, {keep.sum()} of {len(keep)} data points")

    changes = {
        "observation": args.observation and args.observation.name,
        "points": not keep.all() and data_changes.as_ranges(keep),
        "limit": ", ".join(map(" ".join, args.limit)),
        "gaussian": ", ".join(map(" ".join, args.gaussian)),
    }
    truth = {} if args.observation else store.manifest["truth"]
    with infer_run.new_run(output, problem, settings, changes) as writer:
        posterior = analyse_existing(problem, settings, theta, outcomes)
        writer.write(posterior, store.manifest["id"], truth)
    log.info(f"wrote {output}")
    recorder = infer_run.recorder(output, store, problem.prior, settings, changes, truth)
    recorder.finish(posterior, problem.derived_names)
    log.log(logging.INFO if posterior.trusted else logging.WARNING, posterior.verdict)
    return 0 if posterior.trusted else UNTRUSTED_STATUS
