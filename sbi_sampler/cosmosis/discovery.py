"""Find the data vectors in a pipeline, from what its modules read and write."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cosmosis.gaussian_likelihood import GaussianLikelihood

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis.gaussian_mock import GaussianMock
from sbi_sampler.cosmosis.layout import Part
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.running import DATA_SECTION, Key, parse_key, read_vector
from sbi_sampler.cosmosis.trace import Trace
from sbi_sampler.simulation.noise import require_finite

LIKELIHOODS = "likelihoods"


@dataclass(frozen=True)
class Found:
    part: Part
    data: Array
    covariance: Array | None


def discover(
    trace: Trace, terms: Collection[str], settings: SamplerSettings, wanted: Collection[str] = ()
) -> list[Found]:
    """The data sets behind the likelihoods `terms`, and any that a module simulates.

    Those named in `wanted` are taken even if their likelihood is not among `terms`.
    """
    if settings.theory or settings.simulation or settings.data or settings.covariance:
        found = [_named(trace, terms, settings)]
    else:
        found = [*_by_suffix(trace, terms, wanted), *_by_section(trace, terms)]
        taken = {term for item in found for term in item.part.terms}
        found += _held_by_modules(trace, [term for term in terms if term not in taken])
        found = _with_simulations(trace, terms, found)
    if not found:
        raise SbiError(
            "Found no data vector. A module must write data_vector/<name>_data with "
            "<name>_simulation, or with <name>_theory and <name>_covariance. Otherwise name the "
            "keys in [sbi]: data, and simulation or theory and covariance."
        )
    for item in found:
        _check(trace, item)
    return found


def draws_declared_gaussian(module: Any) -> bool:
    """Whether the `_simulation` that a module writes is only the Gaussian of its covariance."""
    state = getattr(module, "data", None)
    if isinstance(state, GaussianLikelihood):
        return type(state).simulate_data_vector is GaussianLikelihood.simulate_data_vector
    return isinstance(state, GaussianMock)


def _by_suffix(trace: Trace, terms: Collection[str], wanted: Collection[str]) -> Iterator[Found]:
    """CosmoSIS's convention: data_vector/<name>_{theory,data,covariance}."""
    for name in _names_with(trace, "_theory"):
        theory, data, covariance = (
            (DATA_SECTION, f"{name}_{s}") for s in ("theory", "data", "covariance")
        )
        if (
            trace.has(data)
            and trace.has(covariance)
            and (name in wanted or not _is_left_out(trace, name, terms))
        ):
            own = (name,) if name in terms else _terms_reading(trace, terms, [theory])
            yield _declared(trace, name, own, theory, data, covariance)


def _by_section(trace: Trace, terms: Collection[str]) -> Iterator[Found]:
    """KCAP's and CosmoPipe's: <section>/{theory,data,covariance}, read by a likelihood."""
    for section, name in trace.written_keys():
        theory, data, covariance = ((section, key) for key in ("theory", "data", "covariance"))
        is_complete = name == "theory" and trace.has(data) and trace.has(covariance)
        if is_complete and (own := _terms_reading(trace, terms, [theory])):
            yield _declared(trace, own[0], own, theory, data, covariance)


def _held_by_modules(trace: Trace, terms: Collection[str]) -> Iterator[Found]:
    """CSL's simple_like: the module keeps the data, and joins the arrays that it reads."""
    for term in terms:
        step = trace.steps[trace.writers(_like_key(term))[-1]]
        state = getattr(step.module, "data", None)
        if not (isinstance(state, dict) and {"data", "covariance"} <= state.keys()):
            continue
        data, covariance = np.ravel(state["data"]), np.atleast_2d(state["covariance"])
        arrays = [key for key in step.reads if np.ndim(step.block[key]) == 1]
        for keys in ([key for key in arrays if key[1].startswith("bin_")], arrays):
            if keys and len(read_vector(step.block, keys)) == len(data):
                yield Found(Part(term, len(data), (term,), tuple(keys)), data, covariance)
                break


def _with_simulations(trace: Trace, terms: Collection[str], found: list[Found]) -> list[Found]:
    """A user's simulation takes the place of the Gaussian declared for the same data."""
    for name in _names_with(trace, "_simulation"):
        key, data_key = (DATA_SECTION, f"{name}_simulation"), (DATA_SECTION, f"{name}_data")
        writers = [
            i for i in trace.writers(key) if not draws_declared_gaussian(trace.steps[i].module)
        ]
        if not writers or _is_left_out(trace, name, terms):
            continue
        step = trace.steps[writers[-1]]
        if trace.has(data_key):
            data = read_vector(trace.block, [data_key])
            same = [f for f in found if f.part.name == name or np.array_equal(f.data, data)]
        else:
            same = [f for f in found if set(f.part.theory) & set(step.reads)]
            if len(same) != 1:
                raise SbiError(
                    f"Module {step.module.name} writes {name}_simulation, but no module writes {name}_data."
                )
            data, data_key = same[0].data, same[0].part.data  # type: ignore[assignment]
        theory = (DATA_SECTION, f"{name}_theory")
        base = (
            same[0]
            if same
            else Found(Part(name, len(data), theory=(theory,) * trace.has(theory)), data, None)
        )
        own = {
            *base.part.terms,
            *_terms_reading(trace, terms, [key, data_key]),
            *({name} & {*terms}),
        }
        part = replace(
            base.part,
            terms=tuple(sorted(own)),
            data=data_key,
            simulation=key,
            simulated_by=writers[-1],
        )
        found = [item for item in found if item is not base] + [Found(part, data, base.covariance)]
    return found


def _named(trace: Trace, terms: Collection[str], settings: SamplerSettings) -> Found:
    """The keys that `[sbi]` names. What it leaves out is looked for beside them."""
    available = [f"{section}/{name}" for section, name in trace.written_keys()]
    keys: dict[str, Key] = {}
    roles = ("simulation", "theory", "data", "covariance")
    for role in roles:
        if text := getattr(settings, role):
            keys[role] = parse_key(text, role)
            require_known(text, available, f"written by the pipeline, but [sbi] {role} names it")
    role, (section, name) = next(iter(keys.items()))
    for other in roles[1:] if name.endswith(role) else ():
        if trace.has(sibling := (section, name.removesuffix(role) + other)):
            keys.setdefault(other, sibling)
    if "data" not in keys or not ("simulation" in keys or {"theory", "covariance"} <= keys.keys()):
        raise SbiError("[sbi] must name data, and either simulation or both theory and covariance.")

    name = name.removesuffix(role).rstrip("_") or section
    own = {*_terms_reading(trace, terms, list(keys.values())), *({name} & {*terms})}
    if not own:  # the likelihood computes the vector itself
        writer = trace.writers(keys["data"])[-1]
        own = {term for term in terms if writer in trace.writers(_like_key(term))}
    data = read_vector(trace.block, [keys["data"]])
    theory = (keys["theory"],) if "theory" in keys else ()
    part = Part(name, len(data), tuple(sorted(own)), theory, keys["data"], keys.get("covariance"))
    if simulation := keys.get("simulation"):
        part = replace(part, simulation=simulation, simulated_by=trace.writers(simulation)[-1])
    covariance = np.atleast_2d(trace.block[keys["covariance"]]) if "covariance" in keys else None
    return Found(part, data, covariance)


def _declared(
    trace: Trace, name: str, terms: tuple[str, ...], theory: Key, data: Key, covariance: Key
) -> Found:
    vector = read_vector(trace.block, [data])
    part = Part(name, len(vector), terms, (theory,), data, covariance)
    return Found(part, vector, np.atleast_2d(trace.block[covariance]))


def _check(trace: Trace, found: Found) -> None:
    part = found.part
    require_finite(found.data, f"The observation {part.name}")
    vectors = {"theory": read_vector(trace.block, part.theory)} if part.theory else {}
    if part.simulation:
        vectors["simulation"] = read_vector(trace.steps[part.simulated_by].block, [part.simulation])
    for role, vector in vectors.items():
        if len(vector) != part.size:
            raise SbiError(
                f"The {role} of {part.name} has {len(vector)} points, but its data have {part.size}."
            )


def _names_with(trace: Trace, suffix: str) -> list[str]:
    return [
        n.removesuffix(suffix) for s, n in trace.written_keys() if s == DATA_SECTION and n.endswith(suffix)
    ]


def _like_key(term: str) -> Key:
    return LIKELIHOODS, f"{term}_like"


def _is_left_out(trace: Trace, name: str, terms: Collection[str]) -> bool:
    return trace.has(_like_key(name)) and name not in terms


def _terms_reading(
    trace: Trace, terms: Collection[str], keys: Collection[Key | None]
) -> tuple[str, ...]:
    """The likelihoods computed from any of `keys`, other than those of another named data set."""
    return tuple(
        term
        for term in terms
        if not trace.has((DATA_SECTION, f"{term}_data"))
        and set(keys) & set(trace.steps[trace.writers(_like_key(term))[-1]].reads)
    )
