"""The ways in which likelihood modules are known to lay out their Gaussian data sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.cosmosis.discovery.trace import Trace
from sbi_sampler.cosmosis.pipeline.covariances import held_gaussian, noise_in_use, read_matrices
from sbi_sampler.cosmosis.running import (
    DATA_SECTION,
    LIKELIHOODS,
    like_key,
    read_vector,
    vector_key,
)
from sbi_sampler.runs.layout import Key, Part

ROLES = ("theory", "data", "covariance", "inverse_covariance")

type Keys = Mapping[str, Sequence[Key]]


@dataclass(frozen=True)
class Found:
    part: Part
    data: Array
    covariance: Array | None


def behind_likelihood(trace: Trace, term: str) -> Found | None:
    """The data set that the likelihood `term` is of."""
    for index in reversed(trace.writers(like_key(term))):  # a later module may only adjust it
        for name, keys in _candidates(trace, index, term):
            if found := declared_at(trace, index, name, keys, (term,)):
                return found
        if found := _held_by_module(trace, index, term):
            return found
    return None


def suffix_keys(name: str) -> Keys:
    """CosmoSIS's own convention: data_vector/<name>_<role>."""
    return {role: [vector_key(name, role)] for role in ROLES}


def declared_at(
    trace: Trace, index: int, name: str, keys: Keys, terms: tuple[str, ...] = ()
) -> Found | None:
    """The Gaussian data set that `keys` hold after module `index`, if they are all there."""
    step = trace.steps[index]
    theory, data, covariance, inverse = (tuple(keys.get(role, ())) for role in ROLES)
    covariance, inverse = (each if step.has(*each) else () for each in (covariance, inverse))
    if not (theory and data and (covariance or inverse) and step.has(*theory, *data)):
        return None
    if covariance and not {*inverse} <= {*step.reads, *step.writes}:
        inverse = ()  # another module's, so perhaps of another covariance
    vector = read_vector(step.block, data)
    matrix = read_matrices(step.block, covariance)
    noise = noise_in_use(matrix, read_matrices(step.block, inverse), len(vector), name)
    if matrix is not None and np.array_equal(noise.covariance, matrix):
        inverse = ()
    part = Part(name, len(vector), index, terms, theory, data, covariance, inverse)
    return Found(part, vector, noise.covariance)


def _candidates(trace: Trace, index: int, term: str) -> Iterator[tuple[str, Keys]]:
    step = trace.steps[index]
    yield term, suffix_keys(term)

    # KCAP's mini_BOSS_like: one set of keys for each redshift bin.
    prefix = f"{term}_theory_bin_"
    bins = [name.removeprefix(prefix) for _, name in step.writes if name.startswith(prefix)]
    spellings = zip(ROLES, ("theory", "data", "cov", "inv_cov"), strict=True)
    yield term, {role: [vector_key(term, f"{s}_bin_{b}") for b in bins] for role, s in spellings}

    for section, name in step.reads:
        stem, _, role = name.rpartition("_")
        if name == "data":  # KCAP's and CosmoPipe's mini_like, on the section of scale_cuts
            spellings = zip(ROLES, ("theory", "data", "covariance", "inv_covariance"), strict=True)
            yield term, {role: [(section, spelling)] for role, spelling in spellings}
        elif section in (DATA_SECTION, LIKELIHOODS) and role in ("data", "chi2", "like"):
            yield stem, suffix_keys(stem)  # a likelihood built on another module's vectors


def _held_by_module(trace: Trace, index: int, term: str) -> Found | None:
    """CSL's simple_like: the module keeps the data, and joins the arrays that it reads."""
    step = trace.steps[index]
    if not (held := held_gaussian(step.module)):
        return None
    data, covariance, inverse = held
    arrays = [key for key in step.reads if step.has(key) and _is_vector(step.block[key])]
    for keys in ([key for key in arrays if key[1].startswith("bin_")], arrays):
        if keys and len(read_vector(step.block, keys)) == len(data):
            noise = noise_in_use(covariance, inverse, len(data), term)
            return Found(Part(term, len(data), index, (term,), tuple(keys)), data, noise.covariance)
    return None


def _is_vector(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f"
