"""One prior over the parameters of two runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import column_name
from sbi_sampler.core.options import suggestion
from sbi_sampler.core.prior_records import truncated
from sbi_sampler.core.priors import Prior
from sbi_sampler.runs.named_run import NamedRun

_QUANTILES = np.linspace(0.01, 0.99, 50)
_SAME_MASS = 2e-3  # tabulated priors are no more exact
_COSMOLOGY = "cosmological_parameters--*"
# Names that set the same quantity, without their underscores.
_RELATED = (
    "sigma8 s8 sigma8input s8input sigma12 s12 as loga logas lnas log1e10as ln1e10as as1e9",
    "omegam omegac omegacdm ommh2 omch2 omegamh2 omegach2 omegalambda omlamh2",
    "omegab ombh2 omegabh2 baryonfraction",
    "h0 h hubble cosmomctheta thetamc thetastar",
    "mnu omeganu omnuh2 omeganuh2",
    "w w0 wp",
    "omegak omkh2",
    "nnu neff deltaneff",
)


@dataclass(frozen=True)
class JointPrior:
    """`columns` gives each run's parameters in its own order. `narrowed` are some `shared` ones."""

    prior: Prior
    columns: Sequence[list[int]]
    shared: list[str]
    narrowed: list[str]

    def of_run(self, number: int) -> Prior:
        names, marginals = self.prior.names, self.prior.marginals
        return Prior({names[column]: marginals[column] for column in self.columns[number]})


def joint_prior(
    first: NamedRun, second: NamedRun, separate: Sequence[str] = (), common: Sequence[str] = ()
) -> JointPrior:
    """The prior over the parameters of the runs `first` and `second`.

    A name in both is two parameters if it matches a pattern in `separate`. Otherwise it is one,
    which must be cosmological or match a pattern in `common`.
    """
    priors = first.model.prior, second.model.prior
    names = [list(map(column_name, prior.names)) for prior in priors]
    in_both = [name for name in names[0] if name in names[1]]
    links = [*_links(first, second), *_links(second, first)]
    linked = [name for name, _, _ in links]
    apart = {name for pattern in separate for name in _matches(pattern, [*in_both, *linked])}
    for name, other, reason in links:
        if not apart & {name, other}:
            raise SbiError(
                f"{reason}, so their posteriors cannot be multiplied. Run both with the same "
                f"parameters or, if these are unrelated, use --separate {name.replace('--', '/')}."
            )
    apart &= {*in_both}
    shared = [name for name in in_both if name not in apart]
    stated = {name for pattern in common for name in _matches(pattern, in_both)}
    if unclear := [n for n in shared if n not in stated and not fnmatchcase(n, _COSMOLOGY)]:
        raise SbiError(
            f"Both runs vary {_listed(unclear)}. Name each in --shared if it is one parameter, or "
            "in --separate if each data set has its own. Patterns such as 'section/*' work."
        )
    if not shared:
        raise SbiError(
            f"{first.label} and {second.label} share no parameter, so they cannot be in tension. "
            f"One varies {_listed(names[0])}, and the other {_listed(names[1])}."
        )
    marginals: dict[str, Any] = {}
    narrowed = []
    for number, prior in enumerate(priors):
        names[number] = [f"{n}.{number + 1}" if n in apart else n for n in names[number]]
        for name, marginal in zip(names[number], prior.marginals, strict=True):
            if name in marginals:
                marginal, is_narrowed = _common(name, marginals[name], marginal)
                narrowed += [name] * is_narrowed
            marginals[name] = marginal
    columns = [[list(marginals).index(name) for name in own] for own in names]
    return JointPrior(Prior(marginals), columns, shared, narrowed)


def _links(run: NamedRun, other: NamedRun) -> Iterator[tuple[str, str, str]]:
    """Each parameter that only `run` varies but `other` also sets: both names, and how."""
    ours, theirs = ({column_name(name) for name in r.model.prior.names} for r in (run, other))
    derived = _derived(other)
    for name in sorted(ours - theirs):
        start = f"{run.label} varies {name}"
        for twin in sorted(theirs - ours):
            if _quantity(name) and _quantity(name) == _quantity(twin):
                yield name, twin, f"{start} where {other.label} varies {twin}"
        if name not in other.fixed and derived & {name, name.rpartition("--")[2]}:
            yield name, name, f"{start}, which {other.label} derives"


def _quantity(name: str) -> str | None:
    """The entry of `_RELATED` for a cosmological parameter, or one from Python with no section."""
    if "--" in name and not fnmatchcase(name, _COSMOLOGY):
        return None
    plain = name.rpartition("--")[2].replace("_", "")
    return next((names for names in _RELATED if plain in names.split()), None)


def _derived(run: NamedRun) -> set[str]:
    """Its extra outputs. With no store, GetDist's file marks them, but without their sections."""
    if run.manifest or not run.folder or not (file := run.folder / "getdist.paramnames").is_file():
        return set(run.manifest.get("derived", ()))
    names = (line.partition("\t")[0] for line in file.read_text().splitlines())
    return {name.removesuffix("*") for name in names if name.endswith("*")}


def _matches(pattern: str, names: list[str]) -> list[str]:
    if found := [name for name in names if fnmatchcase(name, column_name(pattern))]:
        return found
    hint = suggestion(pattern.lower(), [name.replace("--", "/") for name in names])
    raise SbiError(f"`{pattern}` is not a parameter that both runs vary. {hint}")


def _common(name: str, first: Any, second: Any) -> tuple[Any, bool]:
    """Their overlap, if they have one shape there, and whether it is narrower than either."""
    (low_1, high_1), (low_2, high_2) = first.support(), second.support()
    low, high = max(low_1, low_2), min(high_1, high_2)
    cuts = [
        marginal if marginal.support() == (low, high) else truncated(marginal, low, high)
        for marginal in (first, second)
    ]
    if None in cuts:
        raise SbiError(f"The two priors of {name} do not overlap.")
    if np.abs(cuts[1].cdf(cuts[0].ppf(_QUANTILES)) - _QUANTILES).max() > _SAME_MASS:
        raise SbiError(
            f"The two priors of {name} differ in shape. Give both runs one prior, for which "
            "`cosmosis-sbi infer` needs no new simulations if it is the narrower, or make the "
            "parameter `separate`."
        )
    least = min(marginal.cdf(high) - marginal.cdf(low) for marginal in (first, second))
    return second if cuts[1] is second else cuts[0], bool(least < 1 - _SAME_MASS)


def _listed(names: list[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
