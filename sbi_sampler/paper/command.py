"""Carry one figure out: say its cost, do what is left to do, and write it."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from sbi_sampler import __version__
from sbi_sampler.paper.cost import describe
from sbi_sampler.paper.study import Study

log = logging.getLogger(__name__)


def make_figure(
    study: Study, number: str, options: Mapping[str, Any], output: Path, *, cost_only: bool
) -> None:
    module = import_module(f"sbi_sampler.paper.figures.figure{number}")
    experiment, method = module.experiment(study, **options), study.settings.method
    for line in [f"Figure {number}, method {method}:", *describe(study, next(experiment))]:
        log.info(line)
    if cost_only:
        return
    finding = next(experiment)
    heading = {"sbi_version": __version__, "method": method, "seed": study.settings.seed}
    finding = replace(finding, numbers={**heading, **finding.numbers, "summary": finding.lines})
    paths = finding.write(output / f"figure{number}_{method}")
    for line in [*finding.lines, f"wrote {', '.join(map(str, paths))}"]:
        log.info(line)
