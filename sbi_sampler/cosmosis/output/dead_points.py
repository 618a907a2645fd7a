"""A nested run in PolyChord's files, which `anesthetic.read_chains` opens."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.storage.files import replacing
from sbi_sampler.cosmosis.output.chain import _BLINDING_LINES
from sbi_sampler.report.labels import latex_label, short_names
from sbi_sampler.runs.named_run import NamedRun
from sbi_sampler.runs.recorder import was_blind
from sbi_sampler.sampling.nested.run import NestedRun


def may_be_blind(runs: Iterable[NamedRun]) -> bool:
    """Unless a finished record shows that each is not."""
    return not all(
        run.folder and was_blind(run.folder, run.model.origin.store_id) is False for run in runs
    )


def require_free_root(root: Path) -> None:
    """A chain's `.paramnames` must not be replaced, but an earlier nested run's may be."""
    if root.name in ("", "..") or root.is_dir():
        raise SbiError(
            f"--output is the start of two file names, such as output/joint, not {root}."
        )
    points, names = _files(root)
    if names.exists() and not points.exists():
        raise SbiError(f"{names} belongs to something else. Change --output.")


def write_dead_points(root: Path, run: NestedRun, *, blind: bool) -> None:
    samples, (points, names) = run.to_anesthetic(), _files(root)
    rows = samples[[*run.names, "logL", "logL_birth"]].to_numpy()
    labels = zip(short_names(run.names), map(latex_label, run.names), strict=True)
    try:
        with replacing(points) as file:  # a birth contour must equal a point's level exactly
            np.savetxt(file, rows, "%.17g", header="\n" * _BLINDING_LINES * blind)
        with replacing(names) as file:
            file.write("".join(f"{name}\t{label}\n" for name, label in labels).encode())
    except OSError as error:
        raise SbiError(f"Cannot write {points}: {error.strerror or error}.") from None


def _files(root: Path) -> tuple[Path, Path]:
    return Path(f"{root}_dead-birth.txt"), Path(f"{root}.paramnames")
