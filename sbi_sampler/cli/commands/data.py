"""Download the KiDS-1000 release files, and verify their checksums."""

import argparse

from sbi_sampler.maps.kids_files import download_map_files
from sbi_sampler.theory.kids_release import download_release


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "They go to the folder KIDS_DATA_DIR if that is set, and else to your cache."
    parser.add_argument(
        "--maps", action="store_true", help="also the footprint and the measured band powers"
    )


def run(args: argparse.Namespace) -> int:
    for path in [*download_release(), *(download_map_files() if args.maps else ())]:
        print(path)
    return 0
