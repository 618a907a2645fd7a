"""Download the KiDS-1000 release files, and verify their checksums."""

import argparse

from sbi_sampler.theory.kids_release import download_release


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "They go to the folder KIDS_DATA_DIR if that is set, and else to your cache."


def run(args: argparse.Namespace) -> int:
    for path in download_release():
        print(path)
    return 0
