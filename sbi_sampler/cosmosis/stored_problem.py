"""The inference problem that a store describes."""


from scipy import linalg

from sbi_sampler.core.prior_records import prior_from_record
from sbi_sampler.cosmosis.layout import Layout
from sbi_sampler.cosmosis.simulator import SimulatorRecipe
from sbi_sampler.simulation.noise import GaussianNoise
from sbi_sampler.simulation.store import Store
from sbi_sampler.workflow.campaign import PROBE
from sbi_sampler.workflow.problem import CompressionChoices, Problem


def stored_recipe(store: Store) -> SimulatorRecipe:
    layout = Layout.from_json(store.manifest["layout"])
    covariances = [store.arrays.get(f"covariance_{i}") for i in range(len(layout.parts))]
    return SimulatorRecipe(layout, store.arrays["observation"], covariances)


def stored_problem(store: Store, compression: CompressionChoices | None = None) -> Problem:
    recipe, derived = stored_recipe(store), store.manifest["derived"]
    layout, prior = recipe.layout, prior_from_record(store.manifest["prior"])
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
    fiducial = probes.requests[-1].theta if probes else prior.mean
    return Problem(
        prior,
        recipe.observation,
        compression or CompressionChoices(fiducial),
        layout.draws,
        layout.has_theory,
        GaussianNoise(linalg.block_diag(*known)) if len(known) == len(layout.parts) else None,
        layout.is_declared,
        derived,
        chi2_columns,
    )


def describe(store: Store) -> list[str]:
    """What was found and how noise is drawn, for the log."""
    layout, names, lines = stored_recipe(store).layout, store.manifest["modules"], []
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
