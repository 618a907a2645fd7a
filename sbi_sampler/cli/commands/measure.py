"""Turn a shear catalogue into the observed vector of a map-level pipeline."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.cosmosis.maps.vector_module import VectorModule
from sbi_sampler.cosmosis.pipeline.loading import add_pipeline_arguments, loaded_pipeline
from sbi_sampler.cosmosis.pipeline.prepared import FORMAT_VERSION, read_prepared
from sbi_sampler.cosmosis.running import state_of
from sbi_sampler.maps.catalogue import (
    E2_SIGNS,
    BinnedCatalogue,
    Columns,
    bin_catalogue,
    read_catalogue,
)

_MOST_NOISE_ERROR = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pipeline_arguments(parser)
    add = parser.add_argument
    add("catalogue", type=Path, help="a FITS table, with angles in degrees and bins from 1")
    add("-o", "--output", metavar="FILE", type=Path, required=True, help="a .npz file to write")
    for name, default in vars(Columns()).items():
        add(f"--{name}", metavar="COLUMN", default=default, help=f"default: {default}")
    add(
        "--e2-along",
        choices=E2_SIGNS,
        default="north-west",
        help="how a galaxy with a positive e2 lies; default: north-west, as in TreeCorr",
    )
    add("--drop-outside", action="store_true", help="leave out galaxies that are off the footprint")


def run(args: argparse.Namespace) -> int:
    if args.output.suffix != ".npz":
        raise SbiError(f"The output must be a .npz file, not {args.output}.")
    if args.output.exists():
        read_prepared(args.output)  # a file that something else wrote is never replaced
    columns = Columns(*(getattr(args, name) for name in vars(Columns())))
    chunks = read_catalogue(args.catalogue.absolute(), columns)
    with loaded_pipeline(args) as pipeline:
        found = [s for s in map(state_of, pipeline.modules) if isinstance(s, VectorModule)]
        if len(found) != 1:
            raise SbiError(f"{args.ini} must have one map_vector module, not {len(found)}.")
        source = found[0].source
        binned = bin_catalogue(
            chunks,
            source.survey,
            source.footprint,
            e2_along=args.e2_along,
            drop_outside=args.drop_outside,
        )
        arrays = found[0].measure(binned.maps)
    try:
        with replacing(args.output) as file:
            np.savez(file, format_version=FORMAT_VERSION, fingerprint="{}", **arrays)
    except OSError as error:
        raise SbiError(f"Cannot write {args.output}: {error.strerror}.") from None
    print(*_summary(binned), sep="\n")
    print(f"{args.output} holds {len(arrays['data'])} points. Name it in map_vector's `data`.")
    return 0


def _summary(binned: BinnedCatalogue) -> Iterator[str]:
    yield f"Used {binned.galaxies:,} galaxies, and left out {binned.outside:,} beyond the pixels."
    yield f"density = {' '.join(f'{value:.4g}' for value in binned.density)}"
    yield f"dispersion = {' '.join(f'{value:.4g}' for value in binned.dispersion)}"
    ratios = binned.maps.survey.noise_power / binned.maps.noise_power
    if abs(ratios - 1).max() > _MOST_NOISE_ERROR:
        worst = int(abs(ratios - 1).argmax())
        yield (
            f"WARNING: bin {worst + 1} is simulated with {ratios[worst]:.2f} times the catalogue's "
            "noise power. Put the two lines above in [shear_maps], and measure again."
        )
