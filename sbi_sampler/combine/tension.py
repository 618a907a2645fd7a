"""Whether two independent data sets agree, from the product of their learned likelihoods."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from sbi_sampler.combine.independence import require_independent
from sbi_sampler.combine.joint_prior import JointPrior, joint_prior
from sbi_sampler.combine.tension_statistics import (
    Figure,
    constrained_directions,
    nested_moments,
    resampled_moments,
    statistics,
    tension_draws,
)
from sbi_sampler.core.arrays import Array, Tensor, namespace_of
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.seeds import generator
from sbi_sampler.core.settings import Settings
from sbi_sampler.core.target import Target
from sbi_sampler.model.other_terms import CHOICES, has_other_terms
from sbi_sampler.model.support import SupportedLikelihood
from sbi_sampler.runs.named_run import NamedRun, RunLike, named_runs
from sbi_sampler.sampling import smc
from sbi_sampler.sampling.evidence import bridge_evidence
from sbi_sampler.sampling.nested.run import NestedRun
from sbi_sampler.sampling.nested.sampler import nested_sample

# A posterior that presses on an edge leaves only a few points beyond it, as the fall is steep.
TOLERATED_SHARE = 0.01
_SAMPLES = 6000
_LEAST_LIVE_POINTS = 1000
_LEAST_DIMENSIONALITY = 0.2

type _Factor = tuple[SupportedLikelihood, list[int]]


@dataclass(frozen=True)
class Tension:
    """How well two data sets agree (Handley & Lemos 2019). Print it for a table.

    Each of the five statistics is dimensionless, and has a `value` and a standard `error`.
    Logarithms are natural.

    Attributes
    ----------
    log_r
        The evidence ratio ln R: the joint ln Z less those of the two runs. It grows with the
        width of the prior.
    log_s
        The suspiciousness ln S, which is ln R without that dependence. Tension makes it negative.
    dimensionality
        How many directions both runs constrain.
    p, sigma
        The chance of so low a suspiciousness if the data agree, and the same in Gaussian sigmas.
        They are NaN if the runs constrain no direction in common.
    labels
        A name for each run.
    shared
        The parameters that are one in both runs.
    names
        All d parameters. Each run's copy of a separate one ends in ``.1`` or ``.2``.
    unsupported
        For each run, the share of the joint posterior that lies beyond its simulations' support.
    samples
        Equally weighted rows of the joint posterior, of shape (n, d), in the parameters' own units.
    joint
        The nested sampling of that posterior.
    draws
        anesthetic's table of draws of the statistics, with the d_G that `p` and `sigma` use.
    notes
        What was assumed or done to join the runs.
    doubts
        Reasons not to trust the result.
    trusted
        Whether there are no doubts.
    """

    log_r: Figure
    log_s: Figure
    dimensionality: Figure
    p: Figure
    sigma: Figure
    labels: Sequence[str]
    shared: Sequence[str]
    unsupported: Sequence[float]
    samples: Array
    joint: NestedRun
    draws: Any
    notes: Sequence[str]
    doubts: Sequence[str]

    @property
    def names(self) -> list[str]:
        return self.joint.names

    @property
    def trusted(self) -> bool:
        return not self.doubts

    def __str__(self) -> str:
        return "\n".join(
            [
                f"{' against '.join(self.labels)}, sharing {', '.join(self.shared)}",
                f"evidence ratio  ln R = {self.log_r:.2f}",
                f"suspiciousness  ln S = {self.log_s:.2f}",
                f"dimensionality     d = {self.dimensionality:.2f}",
                f"p-value            p = {self.p:.2g}",
                f"tension        sigma = {self.sigma:.2f}",
                *self.notes,
                *(f"NOT TRUSTED: {doubt}" for doubt in self.doubts),
            ]
        )


def tension(
    first: RunLike,
    second: RunLike,
    *,
    separate: str | Sequence[str] = (),
    shared: str | Sequence[str] = (),
    other_terms: str | None = None,
    live_points: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Tension:
    """Measure the tension between two independent data sets, with no new simulation.

    Parameters
    ----------
    first, second
        Finished runs, each the path of a chain or a .sbi folder, a `Model` or a `Posterior`.
    separate
        Names or patterns, such as ``"section/*"``, of parameters of which each run has its own
        copy. One string may hold several, with spaces between them.
    shared
        The same, for parameters that are one in both runs. Any that both vary must be in one of
        these lists, or in `cosmological_parameters`, which is shared by default.
    other_terms
        "keep" or "drop", for likelihood terms that have no data vector. It is needed if both runs
        have such terms.
    live_points
        For the joint posterior of d parameters. The default is max(1000, 25 d).
    seed
        Fixes the result.
    device
        Where nested sampling runs: "auto", "cpu" or "gpu".

    Returns
    -------
    Tension
        The statistics with their errors, and samples of the joint posterior.

    Raises
    ------
    SbiError
        If the runs hold the same data, share no parameter, or have priors that cannot be joined.
    """
    seed, runs = Settings(seed=seed, device=device).seed, named_runs([first, second])
    notes = require_independent(*runs)
    patterns = (each.split() if isinstance(each, str) else each for each in (separate, shared))
    joint = joint_prior(runs[0], runs[1], *patterns)
    notes += [*_on_other_terms(runs, other_terms), *_on_parameters(runs, joint)]
    if live_points is None:
        live_points = max(_LEAST_LIVE_POINTS, 25 * len(joint.prior))
    likelihoods = [
        SupportedLikelihood(run.model, drop_other_terms=other_terms == "drop") for run in runs
    ]

    rng, factors = generator(seed, "tension"), list(zip(likelihoods, joint.columns, strict=True))
    target = Target(joint.prior, _product(factors), traceable=True)
    nested = nested_sample(target, live_points=live_points, seed=seed, device=device)
    both = _Sampled.of_nested(joint.prior, nested, factors, rng)
    alone = [_Sampled.alone(joint.of_run(n), each, rng) for n, each in enumerate(likelihoods)]

    tables = [each.statistics(rng) for each in (both, *alone)]
    draws = tension_draws(tables)
    dimensionality = Figure.of(draws["d_G"])
    margin = 2 * dimensionality.error
    if not margin < dimensionality.value < len(joint.shared) + margin:
        counts = [each.directions_among(joint.shared) for each in (both, *alone)]
        count = counts[1] + counts[2] - counts[0]
        draws = tension_draws(tables, count if count > _LEAST_DIMENSIONALITY else np.nan)
        notes.append(_on_dimensionality(count))
    log_r, log_s, p, sigma = (Figure.of(draws[name]) for name in ("logR", "logS", "p", "sigma"))
    doubts = [doubt for run in runs for doubt in run.doubts]
    for run, jointly, single in zip(runs, both.unsupported, alone, strict=True):
        doubts += _on_support(run, jointly, single.unsupported[0])
    return Tension(
        log_r,
        log_s,
        dimensionality,
        p,
        sigma,
        labels=[run.label for run in runs],
        shared=joint.shared,
        unsupported=both.unsupported,
        samples=both.rows,
        joint=nested,
        draws=draws,
        notes=notes,
        doubts=doubts,
    )


@dataclass(frozen=True)
class _Sampled:
    """The posterior of a product of `factors`, each a likelihood and the columns that it reads."""

    prior: Prior
    factors: Sequence[_Factor]
    rows: Array
    log_z: Figure
    moments: Array

    @classmethod
    def of_nested(
        cls, prior: Prior, nested: NestedRun, factors: Sequence[_Factor], rng: np.random.Generator
    ) -> _Sampled:
        rows = rng.choice(nested.theta, _SAMPLES, p=special.softmax(nested.log_weights))
        log_z = Figure(nested.log_z, nested.log_z_error)
        return cls(prior, factors, rows, log_z, nested_moments(nested.to_anesthetic(), rng))

    @classmethod
    def alone(
        cls, prior: Prior, likelihood: SupportedLikelihood, rng: np.random.Generator
    ) -> _Sampled:
        """As the run itself did, which is quicker than nested sampling at the same error."""
        target = Target(prior, likelihood)
        start = smc.draw_from_prior(target, max(1500, 100 * len(prior)), rng)
        draws = smc.independent_draws(target, smc.cool(target, start, 1.0, rng), _SAMPLES, rng)
        evidence = bridge_evidence(target, draws, rng)
        log_z = Figure(evidence.log_z, evidence.log_z_error)
        moments = resampled_moments(draws.log_likelihood, rng)
        return cls(prior, [(likelihood, list(range(len(prior))))], draws.theta, log_z, moments)

    @cached_property
    def unsupported(self) -> list[float]:
        strains = (each.with_strain(self.rows[:, columns])[1] for each, columns in self.factors)
        return [float(np.mean(strain > 1)) for strain in strains]

    def statistics(self, rng: np.random.Generator) -> Any:
        errors = (each.support.error(self.rows[:, columns]) for each, columns in self.factors)
        error = np.sqrt(sum(np.mean(values**2) for values in errors))
        return statistics(self.log_z, self.moments, error, rng)

    def directions_among(self, names: Sequence[str]) -> float:
        columns = [self.prior.names.index(name) for name in names]
        return constrained_directions(self.prior.to_normal(self.rows)[:, columns])


def _product(factors: Sequence[_Factor]) -> Callable[[Tensor], Tensor]:
    def log_likelihood(theta: Tensor) -> Tensor:
        xp = namespace_of(theta)
        return sum(each(xp.take(theta, columns, axis=1)) for each, columns in factors)

    return log_likelihood


def _on_other_terms(runs: Sequence[NamedRun], choice: str | None) -> Iterator[str]:
    if choice is not None:
        require_known(choice, CHOICES, "a value of `other_terms`")
    holders = [run.label for run in runs if has_other_terms(run.model)]
    if len(holders) > 1 and choice is None:
        raise SbiError(
            f"Both {' and '.join(holders)} hold likelihood terms with no data vector, such as a "
            "prior written as a module, and a term that is in both would count twice. Use "
            "--other-terms drop to leave them out, or keep if they are independent."
        )
    for label in holders:
        fate = "are left out" if choice == "drop" else "count as part of its data"
        yield f"The likelihood terms of {label} that have no data vector {fate}."


def _on_parameters(runs: Sequence[NamedRun], joint: JointPrior) -> Iterator[str]:
    if joint.narrowed:
        yield f"Both runs are cut to the overlap of their priors of {', '.join(joint.narrowed)}."
    fixed = [run.fixed for run in runs]
    varied = set(joint.prior.names)
    names = [name for name in (*fixed[0], *fixed[1]) if name in varied]
    names += [name for name, digest in fixed[0].items() if fixed[1].get(name, digest) != digest]
    if names:
        yield (
            f"One run fixes {', '.join(names)}, which the other varies or fixes elsewhere. That is "
            "sound only if the data of that run do not depend on it."
        )


def _on_dimensionality(count: float) -> str:
    if count <= _LEAST_DIMENSIONALITY:
        return "The runs constrain no direction in common, so there is no p or sigma."
    return (
        "This d is too noisy, or is swollen by a posterior that leans on its prior. So p and sigma "
        f"use d = {count:.2f}, the directions in which both runs shrink the prior's variance."
    )


def _on_support(run: NamedRun, jointly: float, alone: float) -> Iterator[str]:
    for share, where in ((jointly, "the joint posterior"), (alone, "its posterior in this prior")):
        if share > TOLERATED_SHARE:
            yield (
                f"{run.label} has no support for {share:.0%} of {where}. Its likelihood is lowered "
                "there, so these figures are not measurements. Give it more simulations, or run "
                "both data sets in one pipeline."
            )
