"""The `[sbi]` section."""

import io
from dataclasses import dataclass, replace
from typing import Any

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import SECTION, Settings, option, optional_seconds


@dataclass(frozen=True, kw_only=True)
class SamplerSettings(Settings):
    """Adds the options that only make sense for a pipeline."""

    data: str = option("")
    theory: str = option("")
    covariance: str = option("")
    simulation: str = option("")
    noise_module: str = option("")
    replaces: str = option("")
    setup_wait: float | None = optional_seconds()

    def deciding_simulations(self) -> dict[str, str]:
        """The options that stored simulations depend on.

        One that is not set is left out, so that adding an option leaves older stores valid.
        """
        names = ["seed", "noise_draws", "noise_module"]
        names += ["data", "theory", "covariance", "simulation", "replaces"]
        values = {f"[{SECTION}] {name}": getattr(self, name) for name in names}
        # Every method but the paper's asks the same of a simulation, so they share a store.
        values[f"[{SECTION}] method"] = "paper" if self.method == "paper" else "nle"
        return {label: str(value) for label, value in values.items() if value not in ("", None)}


def read_settings(ini: Any) -> SamplerSettings:
    options = dict(ini.items(SECTION, defaults=False)) if ini.has_section(SECTION) else {}
    options.pop("resume", None)  # CosmoSIS adds it; a run always resumes
    settings = SamplerSettings.from_options(options)
    if settings.stage != "all" and len(ini.get("runtime", "sampler", fallback="").split()) > 1:
        raise SbiError(f"stage = {settings.stage} needs `sampler = sbi` with no other sampler.")
    if ini.getboolean("output", "blinding-header", fallback=False):
        return replace(settings, blind=True)
    return settings


def pipeline_config(ini: Any, pipeline: Any) -> dict[str, str]:
    """As the run saw it, with includes and overrides applied."""
    ini.write(text := io.StringIO())
    sections: dict[str, list[str]] = {}
    for item in pipeline.parameters:
        low, high = item.limits
        value = f"{low} {item.start} {high}  ; {item.prior}" if item.is_varied() else item.start
        sections.setdefault(item.section, []).append(f"{item.name} = {value}\n")
    values = "\n".join(f"[{section}]\n{''.join(lines)}" for section, lines in sections.items())
    return {"Parameter file": text.getvalue().strip(), "Values and priors": values.strip()}
