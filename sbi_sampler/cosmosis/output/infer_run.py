"""The files of a run that `cosmosis-sbi infer` makes from another's store."""

import itertools
import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cosmosis.output import TextColumnOutput

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import SUFFIX, run_folder_of
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.settings import SECTION
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.output import chain
from sbi_sampler.cosmosis.output.output_guard import PendingChain
from sbi_sampler.runs.recorder import Recorder, was_blind
from sbi_sampler.simulation.problem import Problem
from sbi_sampler.simulation.store import Store

log = logging.getLogger(__name__)


def free_output(store: Store, wanted: Path | None) -> Path:
    """The new chain's path. Neither it nor its run folder holds anything yet."""
    old = _home(store)
    if wanted is None:
        names = (old.with_name(f"{old.stem}_infer_{n}.txt") for n in itertools.count(1))
        return next(name for name in names if _in_the_way(name) is None)
    if wanted.is_dir() or wanted.suffix in (".fits", SUFFIX):
        raise SbiError(f"--output names a text chain, such as output/new.txt, and not {wanted}.")
    path = wanted.with_name(wanted.name.removesuffix(".txt") + ".txt")
    if old.resolve() in path.resolve().parents:
        raise SbiError(f"{path} is inside the old run, which is left alone. Change --output.")
    if taken := _in_the_way(path):
        raise SbiError(f"{taken} exists, and is never overwritten. Change --output.")
    return path


def stays_blind(store: Store) -> bool:
    """A store does not say, so values stay hidden unless its finished run showed them."""
    if (blind := was_blind(_home(store), store.manifest["id"])) is not None:
        return blind
    log.warning("No finished chain says if this run is blind, so it is taken to be (--no-blind).")
    return True


@contextmanager
def new_run(
    path: Path, problem: Problem, settings: SamplerSettings, changes: Mapping[str, Any]
) -> Iterator[chain.ChainWriter]:
    """Holds the name while the work is done. The chain appears once it is whole."""
    pending, names = (
        PendingChain(path),
        [*map(_column, problem.prior.names), *problem.derived_names],
    )
    try:
        with closing(TextColumnOutput(str(pending.partial), lock=False)) as output:
            for name, kind in [*((name, float) for name in names), *chain.COLUMNS]:
                output.add_column(name, kind)
            output.metadata("n_varied", len(problem.prior))
            if settings.blind:
                output.blinding_header()
            for line in ("START_OF_VALUES_INI", *_range_lines(problem.prior), "END_OF_VALUES_INI"):
                output.comment(line)
            writer = chain.ChainWriter(output, names, settings, pending)
            writer.add_metadata({f"infer:{key}": text for key, text in changes.items() if text})
            yield writer
        pending.publish()
    except OSError as error:
        raise SbiError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        pending.release()


def recorder(
    path: Path,
    store: Store,
    prior: Prior,
    settings: SamplerSettings,
    changes: Mapping[str, Any],
    truth: Mapping[str, float],
) -> Recorder:
    """For the new run `path`, which has the command's options in place of a parameter file."""
    names = ("method", "mode", "seed", "samples")
    lines = [
        f"[{SECTION}]",
        *(f"{name} = {getattr(settings, name)}" for name in names),
        "",
        "[infer]",
    ]
    lines += (
        f"{key} = {text}" for key, text in {"run": _home(store).stem, **changes}.items() if text
    )
    config = {"Options": "\n".join(lines), "Values": "\n".join(_range_lines(prior))}
    return Recorder(
        run_folder_of(path), store, prior, settings, config, is_private=True, truth=truth
    )


def _home(store: Store) -> Path:
    """The run's folder, or the store's own if it was copied out of one."""
    assert store.folder
    folder = store.folder if store.folder.parent.name else store.folder.resolve()
    is_run = folder.parent.suffix == SUFFIX or (folder.parent / "lock").exists()
    return folder.parent if is_run else folder


def _in_the_way(path: Path) -> Path | None:
    """An interrupted run leaves only its lock, which may be taken again."""
    if path.exists():
        return path
    folder = run_folder_of(path)
    return folder if any(entry.name != "lock" for entry in folder.glob("*")) else None


def _column(name: str) -> str:
    """A chain's parameters have sections, which those of a run from Python may lack."""
    return name if "--" in name else f"parameters--{name}"


def _range_lines(prior: Prior) -> Iterator[str]:
    """The new ranges, where readers of a chain look for the edges of its prior."""
    sections: dict[str, list[str]] = {}
    for column, *numbers in zip(prior.names, prior.lower, prior.mean, prior.upper, strict=True):
        section, _, name = _column(column).partition("--")
        values = " ".join(f"{number:.14g}" for number in numbers)
        sections.setdefault(section, []).append(f"{name} = {values}")
    for section, lines in sections.items():
        yield from (f"[{section}]", *lines)
