"""The inference problem that a store and its pipeline describe."""

from typing import Any

from scipy import linalg

from sbi_sampler.core.priors import Prior
from sbi_sampler.cosmosis.layout import Layout
from sbi_sampler.cosmosis.score_module import compressors_in
from sbi_sampler.cosmosis.simulator import SimulatorRecipe, simulated_modules
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.store import Store
from sbi_sampler.workflow.campaign import PROBE
from sbi_sampler.workflow.problem import CompressionChoices, Problem


def stored_recipe(store: Store) -> SimulatorRecipe:
    layout = Layout.from_json(store.manifest["layout"])
    covariances = [store.arrays.get(f"covariance_{i}") for i in range(len(layout.parts))]
    return SimulatorRecipe(layout, store.arrays["observation"], covariances)


def stored_problem(pipeline: Any, prior: Prior, store: Store) -> Problem:
    recipe, derived = stored_recipe(store), store.manifest["derived"]
    layout, compressors = recipe.layout, compressors_in(pipeline.modules)
    known = [covariance for covariance in recipe.covariances if covariance is not None]
    chi2_columns = {
        derived.index(column): (points, factor)
        for part, points in zip(layout.parts, layout.slices, strict=True)
        for term in part.terms[:1]
        for column, factor in (
            (f"likelihoods--{term}_like", -0.5),
            (f"data_vector--{term}_chi2", 1.0),
        )
        if column in derived
    }
    probes = store.batches.get((0, PROBE))
    fiducial = probes.requests[-1].theta if probes else pipeline.start_vector().astype(float)
    return Problem(
        prior,
        recipe.observation,
        compressors[0].choices() if compressors else CompressionChoices(fiducial),
        layout.draws,
        layout.has_theory,
        GaussianNoise(linalg.block_diag(*known)) if len(known) == len(layout.parts) else None,
        layout.is_declared,
        derived,
        chi2_columns,
    )


def describe(pipeline: Any, layout: Layout) -> list[str]:
    """What was found and how noise is drawn, for the log."""
    names, lines = [module.name for module in simulated_modules(pipeline)], []
    for part in layout.parts:
        noise = "Gaussian noise from its covariance"
        if part.simulation:
            noise = f"noise from module {names[part.simulated_by]}"
        lines.append(f"data vector {part.name}: {part.size} points, {noise}")
    if layout.draws == 0:
        lines.append("the Gaussian is used as it is, so only the mean is learned")
    elif layout.draws == 1:
        lines.append("each simulation gives one noisy draw")
    else:
        how = "" if layout.redraw_from is None else f", rerunning from {names[layout.redraw_from]}"
        lines.append(f"each simulation gives {layout.draws} noisy draws{how}")
    if layout.other_terms:
        terms = ", ".join(layout.other_terms)
        lines.append(f"likelihoods with no data vector are learned from their values: {terms}")
    return lines
