"""Join the simulations of runs that differ only in their seed, such as a job array's."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, help="[output] filename of the run that will train")
    parser.add_argument("runs", type=Path, nargs="+", help="chains' names, or their .sbi folders")


def run(args: argparse.Namespace) -> int:
    from sbi_sampler.core.names import STORE, named_run_folder
    from sbi_sampler.runs.folder import claim, current_store
    from sbi_sampler.runs.merging import merged_store
    from sbi_sampler.simulation.store import Store

    stores = {str(path): current_store(path) for path in args.runs}
    target = named_run_folder(args.out) / STORE
    with claim(target.parent):
        if target.exists():  # what is there already is never dropped
            stores[str(args.out)] = Store.open(target)
        merged = merged_store(stores)
        merged.save(target)
    for name, store in stores.items():
        left = f", {len(store.unfinished())} unfinished" if store.unfinished() else ""
        print(f"{name}: {store.next_index - len(store.unfinished())} simulations{left}")
    print(f"{target} holds {len(merged.outcomes)} distinct simulations.")
    return 0
