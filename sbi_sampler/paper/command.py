"""Carry one figure out: say its cost, do what is left to do, and write it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbi_sampler import __version__
from sbi_sampler.paper.cost import describe
from sbi_sampler.paper.figures import figure2, figure3, figure4, figure5, figure6, figure7, figure8
from sbi_sampler.paper.figures.drawing import Experiment
from sbi_sampler.paper.study import Study

log = logging.getLogger(__name__)

_EXPERIMENTS: dict[str, Callable[..., Experiment]] = {
    "2": figure2.AgainstEmcee,
    "3": figure3.WidthsAcrossThePrior,
    "4": figure4.Recompression,
    "5": figure5.DegradedCompression,
    "6": figure6.LossAgainstSimulations,
    "7": figure7.PosteriorByRound,
    "8": figure8.FewerParameters,
}


def make_figure(
    study: Study, number: str, options: Mapping[str, Any], output: Path, *, cost_only: bool
) -> None:
    experiment, method = _EXPERIMENTS[number](study, **options), study.settings.method
    for line in [f"Figure {number}, method {method}:", *describe(study, experiment.costs())]:
        log.info(line)
    if cost_only:
        return
    finding = experiment.carry_out()
    heading = {"sbi_version": __version__, "method": method, "seed": study.settings.seed}
    finding = replace(finding, numbers={**heading, **finding.numbers, "summary": finding.lines})
    paths = finding.write(output / f"figure{number}_{method}")
    for line in [*finding.lines, f"wrote {', '.join(map(str, paths))}"]:
        log.info(line)
