"""Repeat a figure of Lin et al. (2023) on any pipeline with a Gaussian likelihood."""

import argparse
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sbi_sampler.core.errors import SbiError

_MOST = 1_000_000


def _count(text: str, low: int = 1, high: int = _MOST, **more: Any) -> dict[str, Any]:
    def whole_number(word: str) -> int:
        if not low <= int(word) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low:,} to {high:,}")
        return int(word)

    return {"type": whole_number, "metavar": "N", "help": text, **more}


def _names(text: str, metavar: str = "NAME") -> dict[str, Any]:
    return {"nargs": "+", "metavar": metavar, "help": text}


_WAYS = ("truncate", "harden")
_QUANTITY = {"quantity": {"metavar": "NAME", "help": "default: S8, or else the first parameter"}}
_SHOW = {"show": _names("the columns to draw")}
_BUDGET = "for each run (default: %s; the default method stops by itself)"
_SHORT = {"simulations": _count(_BUDGET % "11,000")}
_BATCH = {"batch": _count("the hypercube's size (default: 24,000; 200 a parameter for nle)")}
_SUBSETS = "the subsets: each a count, or names with commas between them (default: %s of 12)"
_MOCKS = {
    **_QUANTITY,
    **_BATCH,
    "grid": _count("mocks along each parameter (default: 10)", 2, 30, default=10),
    "across": _names("the one or two parameters that differ between mocks"),
    "noisy": {"action": "store_true", "help": "add noise to the mocks"},
    "rows": _count("samples of each mock's posterior (default: 4,000)", 100, 20_000, default=4000),
}
_FIGURES: dict[str, tuple[str, dict[str, Any]]] = {
    "2": (
        "every parameter, against emcee",
        {
            **_QUANTITY,
            **_SHORT,
            **_SHOW,
            "c2st-in": _names("spaces for C2ST: names with commas between them", "NAMES"),
            "chain": {"type": Path, "help": "this pipeline's emcee chain (default: run emcee)"},
            "walkers": _count("default: 4 a parameter, and at least 16", 2, 10_000),
            "autocorrelation-times": _count("how many emcee needs (default: 50)", default=50),
            "most-steps": _count("give up on emcee here (default: 100,000)", 10, default=100_000),
        },
    ),
    "3": ("a posterior's width for mocks across the prior, from one batch", _MOCKS),
    "4": (
        "the worst of those mocks, recompressed at its MAP",
        {**_MOCKS, "recompressions": _count("default: 1", 1, 5, default=1)},
    ),
    "5": (
        "compression with a degraded covariance",
        {
            **_QUANTITY,
            **_SHORT,
            **_SHOW,
            "wishart": _count("degrees of freedom (default: 1000 312)", 1, 10**9, nargs="+"),
            "suppression": {
                "type": float,
                "default": 10.0,
                "metavar": "BASE",
                "help": "off-diagonals fall by this for each step from the diagonal (default: 10)",
            },
        },
    ),
    "6": (
        "validation loss against simulations, in active and batch modes",
        {
            "simulations": _count(f"{_BUDGET % '17,000'}, or one for each subset", nargs="+"),
            "infer": _names(_SUBSETS % "12, 7 and 5", "SUBSET"),
            "nuisance": {"choices": _WAYS, "default": "truncate"},
            **_BATCH,
            "sizes": _count("points on each batch curve (default: 8)", 2, 100, default=8),
        },
    ),
    "7": (
        "the posterior, round by round",
        {
            **_QUANTITY,
            "simulations": _count(_BUDGET % "17,000"),
            **_SHOW,
            "at": _count("the earlier rounds (default: 2000 4000 9000 of 17,000)", nargs="+"),
        },
    ),
    "8": (
        "inferring fewer parameters while all of them vary",
        {
            **_QUANTITY,
            "simulations": _count(
                f"{_BUDGET % '11,000'}, or one for all parameters and one for each subset",
                nargs="+",
            ),
            **_SHOW,
            "infer": _names(_SUBSETS % "7, 6 and 5", "SUBSET"),
            "nuisance": {"choices": _WAYS, "nargs": "+", "default": _WAYS},
        },
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from sbi_sampler.cosmosis.pipeline.loading import add_pipeline_arguments

    figures = parser.add_subparsers(title="figures", dest="figure", metavar="FIGURE", required=True)
    for number, (summary, options) in _FIGURES.items():
        own = figures.add_parser(number, help=summary, description=f"Figure {number}: {summary}.")
        add_pipeline_arguments(own)
        add = own.add_argument
        add("-o", "--output", metavar="FOLDER", type=Path, help="default: output/paper")
        add("--method", choices=("paper", "nle"), default="paper", help="default: paper")
        add("--cost", action="store_true", help="only say what is left to do")
        add("--smp", **_count("simulate on N local processes", 1, 4096, default=1))
        add("--mpi", action="store_true", help="simulate on every MPI rank")
        own.set_defaults(output=Path("output/paper"))
        for name, rules in options.items():
            add(f"--{name}", **rules)


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.core.progress import log_to_console
    from sbi_sampler.cosmosis.pipeline.loading import loaded_pipeline

    log_to_console()
    args.output = args.output.absolute()  # a module may change the working folder
    if args.figure == "2" and args.chain:
        args.chain = args.chain.absolute()
    if not args.mpi:
        with loaded_pipeline(args) as pipeline:
            _lead(args, pipeline, SimpleNamespace(size=args.smp))
        return 0
    if args.smp > 1:
        raise SbiError("Choose one of --smp and --mpi.")
    if args.figure == "2" and not args.chain:
        raise SbiError(
            "Under --mpi, run emcee with `cosmosis --mpi` and name its chain in --chain."
        )
    from cosmosis.runtime.mpi_pool import MPIPool

    from sbi_sampler.cosmosis.pipeline.executors import Executors
    from sbi_sampler.execution.exits import errors_end_the_job

    with MPIPool() as pool, errors_end_the_job(pool), loaded_pipeline(args) as pipeline:
        if pool.is_master():
            _lead(args, pipeline, pool)
        else:
            with Executors(pipeline, pool) as executors:
                executors.serve()
    return 0


def _lead(args: argparse.Namespace, pipeline: Any, pool: Any) -> None:
    import matplotlib

    matplotlib.use("agg")  # before GetDist imports pyplot, which would look for a display
    from sbi_sampler.paper.command import make_figure
    from sbi_sampler.paper.study import open_study

    names = [name.replace("-", "_") for name in _FIGURES[args.figure][1]]
    options = {name: getattr(args, name) for name in names}
    if args.figure == "2":
        values, params = (
            [f"{section}.{name}={value}" for (section, name), value in (given or {}).items()]
            for given in (args.variables, args.params)
        )
        options["command"] = [args.ini, *(["-v", *values] if values else []), "-p", *params]
    with open_study(pipeline, args.method, args.output, pool) as study:
        make_figure(study, args.figure, options, args.output, cost_only=args.cost)
