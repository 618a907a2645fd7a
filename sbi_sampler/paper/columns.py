"""The columns that the paper's figures show, and what stands in for them on another pipeline."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known
from sbi_sampler.core.priors import Prior
from sbi_sampler.estimators.regression.derived import predict_derived
from sbi_sampler.simulation.records import Outcome

log = logging.getLogger(__name__)

type Table = dict[str, Array]
type Rows = list[tuple[Array, Outcome]]  # each simulation's parameters and outcome

_COSMOLOGY = "cosmological_parameters--"
S_8, SIGMA_8, OMEGA_M = (_COSMOLOGY + name for name in ("s_8", "sigma_8", "omega_m"))
_ALIGNMENT = "intrinsic_alignment_parameters--a"
# The paper drops parameters from the end of this list, after all that are not in it.
_ORDER = (
    *(_COSMOLOGY + name for name in ("sigma_8", "s_8_input", "s_8", "log1e10as", "a_s")),
    *(_COSMOLOGY + name for name in ("omch2", "omega_c", "omega_m")),
    _ALIGNMENT,
    "halo_model_parameters--a",
    "halo_model_parameters--logt_agn",
    *(_COSMOLOGY + name for name in ("n_s", "h0", "ombh2", "omega_b")),
)
_PAPERS_PARAMETERS = 12
_NEUTRINO_EV = 93.14  # the sum of masses at which omnuh2 is 1
_MOST_ERROR = 0.1  # of a posterior's width


@dataclass(frozen=True)
class Columns:
    """A pipeline's varied parameters, its `derived` extra outputs, and its `fixed` values."""

    prior: Prior
    derived: Sequence[str]
    fixed: Mapping[str, float]

    @property
    def names(self) -> list[str]:
        """Without the outputs that depend on the observation."""
        apart = ("likelihoods--", "data_vector--")
        given = [*self.prior.names, *(n for n in self.derived if not n.startswith(apart))]
        return list(self.completed({name: np.ones(1) for name in given}))

    @property
    def ranked(self) -> list[str]:
        """The varied parameters, those that the paper keeps longest first."""
        names = self.prior.names
        return list(dict.fromkeys([*(name for name in _ORDER if name in names), *names]))

    @property
    def headline(self) -> list[str]:
        """Up to three columns: sigma_8, Omega_m and A_IA where there are such."""
        usual = [name for name in (SIGMA_8, OMEGA_M, _ALIGNMENT) if name in self.names]
        return list(dict.fromkeys([*usual, *self.ranked]))[:3]

    def named(self, words: Sequence[str], *, varied: bool = False) -> list[str]:
        """Full names. A section may be left out where that leaves no doubt."""
        known, found = self.prior.names if varied else self.names, []
        for word in " ".join(words).lower().replace("/", "--").replace(",", " ").split():
            spellings = {name: name if "--" in word else name.partition("--")[2] for name in known}
            require_known(word, spellings.values(), "a varied parameter" if varied else "a column")
            matches = [name for name, spelling in spellings.items() if spelling == word]
            if len(matches) > 1:
                raise SbiError(f"{word} could be {' or '.join(matches)}. Give the full name.")
            found += matches
        if not found:
            raise SbiError("A list of parameters is empty.")
        return list(dict.fromkeys(found))

    def quantity(self, word: str | None) -> str:
        if word is None:
            return S_8 if S_8 in self.names else self.ranked[0]
        if len(names := self.named([word])) > 1:
            raise SbiError(f"--quantity takes one column, not {len(names)}.")
        return names[0]

    def in_proportion(self, count: int) -> list[str]:
        """As large a share of the parameters as `count` is of the paper's."""
        return self.ranked[: max(1, round(count * len(self.prior) / _PAPERS_PARAMETERS))]

    def subsets(self, texts: Sequence[str] | None, papers: Sequence[int]) -> list[list[str]]:
        """Each of `texts` is a count or some names. `papers` are the paper's counts."""
        subsets = map(self._subset, texts) if texts else map(self.in_proportion, papers)
        ordered = (tuple(name for name in self.ranked if name in subset) for subset in subsets)
        return list(map(list, dict.fromkeys(ordered)))

    def completed(self, table: Table) -> Table:
        """With Omega_m, sigma_8 and S8, if the others give them."""
        values: dict[str, Any] = {**self.fixed, **table}
        known = {n.removeprefix(_COSMOLOGY): v for n, v in values.items() if _COSMOLOGY in n}
        found = {_COSMOLOGY + name: value for name, value in _cosmology(known).items()}
        return table | {n: v for n, v in found.items() if np.ndim(v) and n not in table}

    def predicted(self, tables: Sequence[Array], rows: Rows, names: Sequence[str]) -> list[Table]:
        """The columns `names` for each of `tables` of parameters, learned from simulated `rows`."""
        theta = np.vstack(tables)
        table = dict(zip(self.prior.names, theta.T, strict=True))
        is_computed = not set(names) <= {*table, *self.derived}
        needed = [n for n in self.derived if n in names or (is_computed and _COSMOLOGY in n)]
        edges = np.cumsum([len(part) for part in tables])[:-1]
        worked = [(point, outcome.derived) for point, outcome in rows if outcome.failure is None]
        simulated, values = map(np.array, zip(*worked, strict=True))
        values = values[:, [self.derived.index(name) for name in needed]]
        x, points = self.prior.standardise(simulated), self.prior.standardise(theta)
        predictions, errors = predict_derived(x, values, np.zeros(len(x)), points)
        table = self.completed(table | dict(zip(needed, predictions.T, strict=True)))
        require_usable(table, names)
        for name, error in zip(needed, errors, strict=True):
            widths = [part.std() for part in np.split(table[name], edges) if len(part) > 1]
            if error > _MOST_ERROR * min(widths, default=np.inf):
                log.warning(f"{name} is learned only to {error / min(widths):.2g} of its width.")
        parts = zip(*(np.split(table[name], edges) for name in names), strict=True)
        return [dict(zip(names, part, strict=True)) for part in parts]

    def _subset(self, text: str) -> list[str]:
        if not text.isdecimal():
            return self.named([text], varied=True)
        if not 1 <= int(text) <= len(self.prior):
            raise SbiError(f"Cannot infer {text} parameters: {len(self.prior)} vary.")
        return self.ranked[: int(text)]


def require_usable(table: Table, names: Sequence[str]) -> None:
    for name in names:
        if name not in table or not np.isfinite(table[name]).all() or not np.ptp(table[name]):
            raise SbiError(f"{name} is not finite, or does not vary. Choose another column.")


def _cosmology(given: Mapping[str, Any]) -> dict[str, Any]:
    known = dict(given)
    if "omega_m" not in known and {"omch2", "ombh2", "h0"} <= known.keys():
        neutrinos = known.get("omnuh2", known.get("mnu", 0.0) / _NEUTRINO_EV)
        known["omega_m"] = (known["omch2"] + known["ombh2"] + neutrinos) / known["h0"] ** 2
    if "s_8_input" in known:
        known.setdefault("s_8", known["s_8_input"])
    if "omega_m" in known and "sigma_8" in known:
        known.setdefault("s_8", known["sigma_8"] * np.sqrt(known["omega_m"] / 0.3))
    elif "omega_m" in known and "s_8" in known:
        known["sigma_8"] = known["s_8"] / np.sqrt(known["omega_m"] / 0.3)
    return known
