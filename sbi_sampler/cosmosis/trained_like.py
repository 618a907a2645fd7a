"""A finished run as an ordinary likelihood."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from cosmosis.datablock import DataBlock
from cosmosis.runtime import logs
from cosmosis.runtime.pipeline import LikelihoodPipeline
from threadpoolctl import threadpool_limits

from sbi_sampler.combine.independence import require_independent
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.names import column_name
from sbi_sampler.core.options import require_known, suggestion
from sbi_sampler.core.seeds import digest
from sbi_sampler.cosmosis.module_options import module_label, read_options
from sbi_sampler.cosmosis.running import like_key, state_of
from sbi_sampler.model.other_terms import CHOICES, has_other_terms
from sbi_sampler.model.support import SupportedLikelihood
from sbi_sampler.runs.layout import Key
from sbi_sampler.runs.named_run import NamedRun

# A posterior cannot cross an end of the trained prior, so this much of the range counts as beyond.
_RIM = 0.02
_ROUNDING = 1e-9


class TrainedLike:
    def __init__(self, options: DataBlock) -> None:
        chosen = read_options(options, run=str, name="", other_terms="", section="", rename="")
        self._label, self.run = module_label(), NamedRun.of(chosen["run"])
        self.name = (chosen["name"] or self._label.strip("[]")).lower()
        self._strain_key = "support", f"{self.name}_strain"
        model, choice = self.run.model, chosen["other_terms"].lower()
        self._keys = self._block_keys(chosen["section"].lower(), chosen["rename"].lower())
        if choice:
            require_known(choice, CHOICES, f"a value of {self._label} other_terms")
        elif has_other_terms(model):
            raise SbiError(
                f"{self._label} {self.run.label} holds likelihood terms with no data vector, such "
                "as a prior written as a module. Set other_terms = drop if this pipeline has them "
                "too, or they would count twice; otherwise set other_terms = keep."
            )
        self._rims = np.array([np.full(len(self._keys), -np.inf), np.full(len(self._keys), np.inf)])
        warnings = self.run.doubts
        for pipeline in LikelihoodPipeline.pipeline_being_set_up[-1:]:
            warnings += [*self._on_modules(pipeline), *self._on_ranges(pipeline)]
            warnings += self._on_fixed_values(pipeline)
            column = "/".join(self._strain_key)
            # CosmoSIS reads this option after the set-up. The chain is judged by this column.
            saved = pipeline.options.get("pipeline", "extra_output", fallback="")
            if column not in saved.lower().split():
                pipeline.options.set("pipeline", "extra_output", f"{saved} {column}".strip())
        for warning in warnings:
            logs.warning(f"{self._label} {warning}")
        with threadpool_limits(1, user_api="blas"):  # so that every rank finds the same support
            self._likelihood = SupportedLikelihood(model, drop_other_terms=choice == "drop")

    def execute(self, block: DataBlock) -> None:
        theta = np.array([[self._read(block, key) for key in self._keys]])
        (value,), (strain,) = self._likelihood.with_strain(theta)
        if (theta < self._rims[0]).any() or (theta > self._rims[1]).any():
            strain = max(strain, 2.0)
        block[like_key(self.name)], block[self._strain_key] = float(value), float(strain)

    def _read(self, block: DataBlock, key: Key) -> float:
        if not block.has_value(*key):
            raise self._missing(key, ["/".join(other) for other in block.keys()])  # noqa: SIM118
        return float(block[key])

    def _missing(self, key: Key, known: list[str]) -> SbiError:
        name = "/".join(key)
        return SbiError(
            f"{self._label} needs {name}, which {self.run.label} varied, from the values file or "
            f"an earlier module. {suggestion(name, [other.lower() for other in known])}"
        )

    def _block_keys(self, section: str, rename: str) -> list[Key]:
        """`rename` holds pairs old=new, of whole names or of sections."""
        names = [column_name(name).replace("--", "/", 1) for name in self.run.model.prior.names]
        known = list(dict.fromkeys([*names, *(name.partition("/")[0] for name in names)]))
        changes = {}
        for pair in rename.split():
            old, _, new = pair.partition("=")
            require_known(old, known, f"in the run, but {self._label} rename names it")
            if not new or (old in names) != ("/" in new):
                raise SbiError(
                    f"{self._label} rename takes section/name=section/name or section=section, "
                    f"not {pair}."
                )
            changes[old] = new
        keys = []
        for name in names:
            home, _, own = changes.get(name, name).rpartition("/")
            home = home if name in changes else changes.get(home, home or section)
            if not home:
                raise SbiError(f"{self._label} needs the option section, as {name} names none.")
            keys.append((home, own))
        return keys

    def _on_modules(self, pipeline: Any) -> Iterator[str]:
        """Earlier modules have been set up, and so have a state."""
        for other in map(state_of, pipeline.modules):
            if isinstance(other, TrainedLike):
                if other.name == self.name:
                    raise SbiError(f"Two trained likelihoods have the name {self.name}.")
                yield from require_independent(other.run, self.run)

    def _on_fixed_values(self, pipeline: Any) -> Iterator[str]:
        fixed = self.run.fixed
        for parameter in pipeline.parameters:
            stored = fixed.get(column_name(str(parameter)))
            if stored and (parameter.is_varied() or stored != digest(float(parameter.start))):
                yield f"The likelihood cannot follow {parameter}, which its run held fixed."

    def _on_ranges(self, pipeline: Any) -> Iterator[str]:
        prior = self.run.model.prior
        given = {(p.section.lower(), p.name.lower()): p.limits for p in pipeline.parameters}
        is_first = f"[{pipeline.modules[0].name}]" == self._label
        for column, key in enumerate(self._keys):
            if key not in given and is_first:
                raise self._missing(key, list(map("/".join, given)))
            low, high = given.get(key, (-np.inf, np.inf))
            lower, upper = prior.lower[column], prior.upper[column]
            name, trained = "/".join(key), f"[{lower:g}, {upper:g}]"
            if high < lower or low > upper:
                raise SbiError(f"{self._label} {name} lies outside the trained range {trained}.")
            marginal = prior.marginals[column]
            slack = _ROUNDING * prior.std[column]
            cuts = np.array([low < lower - slack, high > upper + slack])
            depth = _RIM * np.ptp(marginal.interval(0.99))
            self._rims[cuts, column] = np.array([lower + depth, upper - depth])[cuts]
            if cuts.any() and key in given:
                yield f"The likelihood is zero where {name} leaves the trained range {trained}."
