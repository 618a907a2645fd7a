"""Write a run's HTML report again, or that of a run which has not finished."""

import argparse
from dataclasses import replace
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="the run's chain, or its .sbi folder")
    add("-o", "--output", metavar="FILE", type=Path, help="default: report.html in the .sbi folder")
    add("--blind", action=argparse.BooleanOptionalAction, help="default: as the run was")


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.core.names import named_run_folder, named_store_id
    from sbi_sampler.core.progress import log_to_console
    from sbi_sampler.report.places import PAGE
    from sbi_sampler.runs.recorded_run import recorded_run, saved_target
    from sbi_sampler.runs.recorder import write_run_page

    log_to_console()
    folder = named_run_folder(args.run if args.run.name else args.run.resolve())
    record = recorded_run(folder, args.blind, named_store_id(args.run))
    page = args.output or folder / PAGE
    write_run_page(replace(record, folder=folder), page, folder.stem, saved_target(folder, record))
    if record.result and not record.result.trusted:
        print(f"NOT TRUSTED: {record.result.verdict}")
    print(page)
    return 0
