"""Find the data vectors in a pipeline, from what its modules read and write."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from cosmosis.gaussian_likelihood import GaussianLikelihood

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.cosmosis.discovery.conventions import (
    Found,
    behind_likelihood,
    declared_at,
    suffix_keys,
)
from sbi_sampler.cosmosis.discovery.trace import Step, Trace
from sbi_sampler.cosmosis.gaussian_mock import GaussianMock
from sbi_sampler.cosmosis.options import SamplerSettings
from sbi_sampler.cosmosis.pipeline.covariances import read_matrices
from sbi_sampler.cosmosis.running import (
    DATA_SECTION,
    LIKELIHOODS,
    like_key,
    parse_key,
    read_vector,
    state_of,
    vector_key,
)
from sbi_sampler.runs.layout import Key, Part
from sbi_sampler.simulation.noise import require_finite

_NAMEABLE = ("simulation", "theory", "data", "covariance")
_INVERSE = "inverse_covariance"
_INVERSE_ENDINGS = (_INVERSE, "inv_covariance", "inv_cov")


def discover(
    trace: Trace, terms: Sequence[str], settings: SamplerSettings, wanted: Collection[str] = ()
) -> list[Found]:
    """The data sets behind the likelihoods `terms`, and any that a module simulates.

    Those named in `wanted` are taken even if their likelihood is not among `terms`.
    """
    search = _Search(trace, terms, settings)
    search.add_likelihoods()
    search.add_without_likelihood(wanted)
    search.add_named()
    search.add_simulations()
    search.require_nothing_counted_twice()
    if not (search.found or terms):
        raise SbiError(
            "Found no likelihood and no data vector. A module must write likelihoods/<name>_like, "
            "or data_vector/<name>_data with <name>_simulation, or with <name>_theory and "
            "<name>_covariance or its inverse. "
            "Otherwise name the keys in [sbi]: data, and simulation or theory and covariance."
        )
    for item in search.found:
        _check(trace, item)
    return search.found


def is_declared_gaussian(step: Step, key: Key) -> bool:
    """Whether the simulation in `key` is only a draw from the covariance that the module shows."""
    state = state_of(step.module)
    if not isinstance(state, GaussianLikelihood):
        return isinstance(state, GaussianMock)
    if np.isnan(step.block[key]).all():  # how a Student-t likelihood declines to simulate
        return True
    is_stock = type(state).simulate_data_vector is GaussianLikelihood.simulate_data_vector
    return is_stock and step.mean_of_draw(key) is not None


class _Search:
    def __init__(self, trace: Trace, terms: Sequence[str], settings: SamplerSettings) -> None:
        self._trace, self._terms, self._settings = trace, terms, settings
        self._last = len(trace.steps) - 1
        self.found: list[Found] = []

    def add_likelihoods(self) -> None:
        for term in self._terms:
            if item := behind_likelihood(self._trace, term):
                name = item.part.name
                writer = self._trace.steps[self._trace.writers(like_key(term))[-1]]
                if name != term and name in self._terms and like_key(name) in writer.writes:
                    continue  # its module reads those vectors for their own likelihood
                twins = [other for other in self._holding(item.data) if other.part.name == name]
                self._put(twins[0] if twins else item, twins, [term])

    def add_without_likelihood(self, wanted: Collection[str]) -> None:
        """Beside real likelihoods, a stray vector counts only if our modules were pointed at it."""
        for name in self._trace.names_ending(DATA_SECTION, "_theory"):
            item = None
            if name in wanted or (
                not self._is_left_out(name) and (not self._terms or self._is_mocked(name))
            ):
                item = declared_at(self._trace, self._last, name, suffix_keys(name))
            if item and not self._holding(item.data):
                self.found.append(item)

    def add_named(self) -> None:
        keys = _named_keys(self._trace, self._settings)
        if not keys:
            return
        role, (section, name) = next(iter(keys.items()))
        name = name.removesuffix(role).rstrip("_") or section
        item = declared_at(self._trace, self._last, name, {r: [key] for r, key in keys.items()})
        if item:
            twins = self._holding(item.data)
            # Its Gaussian is subtracted from its terms, so claiming too many changes no answer.
            own = self._reading([keys["data"], keys["theory"]]) or self._unexplained()
            self._put(item, twins, [] if twins or "simulation" in keys else own)
        if simulation := keys.get("simulation"):
            writer = self._simulator_of(simulation)
            writer = self._trace.writers(simulation)[-1] if writer is None else writer
            self._add_simulation(name, simulation, writer, keys)
        elif not item:
            raise SbiError("[sbi] must name simulation, or all of theory, data and covariance.")

    def add_simulations(self) -> None:
        for name in self._trace.names_ending(DATA_SECTION, "_simulation"):
            key = vector_key(name, "simulation")
            writer = self._simulator_of(key)
            if writer is None or self._is_left_out(name):
                continue
            beside = {role: vector_key(name, role) for role in _NAMEABLE}
            keys = {role: other for role, other in beside.items() if self._trace.has(other)}
            if not (self._settings.simulation and self._is_simulated(key, keys.get("data"))):
                self._add_simulation(name, key, writer, keys)

    def require_nothing_counted_twice(self) -> None:
        """If simulated data show no likelihood, any term may be one, with a copy of its own."""
        bare = [i.part.name for i in self.found if i.part.simulation and not i.part.terms]
        if bare and not self._settings.replaces and (terms := self._unexplained()):
            raise _may_count_twice(terms, bare[0])

    def _add_simulation(self, name: str, key: Key, writer: int, keys: Mapping[str, Key]) -> None:
        """A user's simulation takes the place of the Gaussian declared for the same data."""
        step = self._trace.steps[writer]
        if "data" in keys:
            base = self._without_gaussian(name, keys)
            twins = self._holding(base.data)
            base = twins[0] if twins else base
        else:
            fitting = [item for item in self.found if item.part.size == np.size(step.block[key])]
            fed = [item for item in fitting if {*item.part.theory} & {*step.reads}]
            twins = [item for item in self.found if item.part.name == name] or fed or fitting
            if len(twins) != 1:
                raise SbiError(
                    f"Module {step.module.name} writes {'/'.join(key)}, but its observation is "
                    f"not clear. Write data_vector/{name}_data, or name the key in [sbi] data."
                )
            base = twins[0]
        if base.part.simulation and base.part.simulated_by > writer:
            return  # a later module finishes this draw
        part = replace(base.part, simulation=(key,), simulated_by=writer)
        self._put(replace(base, part=part), twins, self._replaced(name, [key, *part.data]))

    def _without_gaussian(self, name: str, keys: Mapping[str, Key]) -> Found:
        """Data that only a simulator explains. A covariance beside them serves to compress."""
        block = self._trace.steps[-1].block
        theory, data, covariance = ((keys[r],) if r in keys else () for r in _NAMEABLE[1:])
        vector, matrix = read_vector(block, data), read_matrices(block, covariance)
        part = Part(name, len(vector), self._last, (), theory, data, covariance)
        return Found(part, vector, matrix)

    def _replaced(self, name: str, keys: Sequence[Key]) -> list[str]:
        """The unexplained likelihoods that are of simulated data, and so must not count again."""
        if chosen := self._settings.replaces.split():
            for term in chosen:
                require_known(term, [*self._terms, "none"], "a likelihood of the pipeline")
            return [term for term in self._unexplained() if term in chosen]
        direct, downstream = self._reading(keys), self._trace.downstream(keys)
        replaced = []
        for term in self._unexplained():
            index = self._trace.writers(like_key(term))[-1]
            step = self._trace.steps[index]
            written = [key for key in step.writes if key[0] == LIKELIHOODS]
            if term == name or (term in direct and len(written) == 1):
                replaced.append(term)
            elif like_key(name) not in written and (
                index in downstream or {*keys} & {*step.writes}
            ):
                raise _may_count_twice([term], name)
        return replaced

    def _simulator_of(self, key: Key) -> int | None:
        """The last module to draw `key` in its own way, or else the one that `[sbi]` names."""
        steps, writers = self._trace.steps, self._trace.writers(key)
        named = [i for i in writers if steps[i].module.name.lower() == self._settings.noise_module]
        own = [i for i in writers if not is_declared_gaussian(steps[i], key)]
        return max([*own, *named], default=None)

    def _put(self, item: Found, twins: Sequence[Found], terms: Collection[str]) -> None:
        """Add `item` in place of `twins`, with their terms and `terms`."""
        own = {*terms, *(term for twin in twins for term in twin.part.terms)}
        part = replace(item.part, terms=tuple(term for term in self._terms if term in own))
        self.found = [other for other in self.found if all(other is not twin for twin in twins)]
        self.found.append(replace(item, part=part))

    def _holding(self, data: Array) -> list[Found]:
        return [item for item in self.found if np.array_equal(item.data, data, equal_nan=True)]

    def _unexplained(self) -> list[str]:
        explained = {term for item in self.found for term in item.part.terms}
        return [term for term in self._terms if term not in explained]

    def _reading(self, keys: Collection[Key]) -> list[str]:
        return [
            term
            for term in self._unexplained()
            if any(
                {*keys} & {*self._trace.steps[i].reads} for i in self._trace.writers(like_key(term))
            )
        ]

    def _is_simulated(self, key: Key, data: Key | None) -> bool:
        parts = [item.part for item in self.found if item.part.simulation]
        return any(key in part.simulation or data in part.data for part in parts)

    def _is_left_out(self, name: str) -> bool:
        """Whether `[pipeline] likelihoods` omits it, and no other likelihood builds on it."""
        is_found = any(item.part.name == name for item in self.found)
        return self._trace.has(like_key(name)) and name not in self._terms and not is_found

    def _is_mocked(self, name: str) -> bool:
        writers = self._trace.writers(vector_key(name, "simulation"))
        return any(isinstance(state_of(self._trace.steps[i].module), GaussianMock) for i in writers)


def _may_count_twice(terms: Sequence[str], name: str) -> SbiError:
    return SbiError(
        f"Likelihood {' or '.join(terms)} may be of the data that {name} simulates. If so, name it "
        "in [sbi] replaces; to add it as a term of its own, set replaces = none."
    )


def _named_keys(trace: Trace, settings: SamplerSettings) -> dict[str, Key]:
    """The keys that `[sbi]` names. What it leaves out is looked for beside them."""
    available = ["/".join(key) for key in trace.written_keys()]
    keys: dict[str, Key] = {}
    for role in _NAMEABLE:
        if text := getattr(settings, role):
            where = text.removeprefix("inverse ").strip() if role == "covariance" else text
            key = parse_key(where, role)
            require_known(where, available, f"written by the pipeline, but [sbi] {role} names it")
            is_inverse = where != text or text.lower().endswith(_INVERSE_ENDINGS)
            keys[_INVERSE if is_inverse else role] = key
    for role, (section, name) in list(keys.items()):
        for other in (*_NAMEABLE[1:], _INVERSE) if name.endswith(role) else ():
            is_needless = other.endswith("covariance") and {"covariance", _INVERSE} & {*keys}
            if not is_needless and trace.has(sibling := (section, name.removesuffix(role) + other)):
                keys.setdefault(other, sibling)
    return keys


def _check(trace: Trace, found: Found) -> None:
    part = found.part
    require_finite(found.data, f"The observation {part.name}")
    for keys, index in ((part.theory, part.read_after), (part.simulation, part.simulated_by)):
        if keys:
            read_vector(trace.steps[index].block, keys, part.size)
