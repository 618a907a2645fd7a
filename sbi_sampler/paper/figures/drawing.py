"""What a figure gives, and how it is drawn and written."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sbi_sampler.core.storage.files import replacing, write_error
from sbi_sampler.paper.columns import Table, require_usable
from sbi_sampler.paper.cost import Cost
from sbi_sampler.paper.study import Study
from sbi_sampler.report.chain_samples import ChainSamples
from sbi_sampler.report.corner import corner_plot
from sbi_sampler.report.labels import latex_label


@dataclass(frozen=True)
class Finding:
    """`lines` say in words what matters most of the `numbers`."""

    picture: Figure
    numbers: Mapping[str, Any]
    lines: Sequence[str]

    def write(self, stem: Path) -> list[Path]:
        paths = [stem.with_name(f"{stem.name}.{kind}") for kind in ("json", "png", "pdf")]
        try:
            with replacing(paths[0]) as file:
                file.write(json.dumps(self.numbers, indent=1).encode())
            for path in paths[1:]:
                with replacing(path) as file:
                    self.picture.savefig(file, format=path.suffix[1:], dpi=120, bbox_inches="tight")
        except OSError as error:
            raise write_error(stem.parent, error) from None
        return paths


# Each figure's `experiment` checks its options and yields its costs, which takes no work.
# Resumed, it does the work and yields its finding.
type Experiment = Iterator[list[Cost] | Finding]


def label(name: str) -> str:
    return f"${latex_label(name)}$"


def prior_ranges(study: Study) -> dict[str, tuple[float, float]]:
    prior = study.problem.prior
    limits = zip(prior.names, prior.lower, prior.upper, strict=True)
    return {name: (low, high) for name, low, high in limits if np.isfinite(high - low)}


def corner(
    study: Study,
    tables: Mapping[str, Table],
    names: Sequence[str],
    mock_truth: Mapping[str, float] | None = None,
) -> Figure:
    """The first of `tables` is filled. Posteriors for a mock are shown even in a blind run."""
    is_blind, chains = study.settings.blind and mock_truth is None, []
    for legend, table in tables.items():
        require_usable(table, names)
        weights = np.ones(len(table[names[0]]))
        chains.append(ChainSamples(Path(legend), table, weights, prior_ranges(study), {}, is_blind))
    return corner_plot(chains, list(names), list(tables), mock_truth or study.truth)
