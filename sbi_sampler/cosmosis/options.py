"""The `[sbi]` section."""

from dataclasses import dataclass
from typing import Any

from sbi_sampler.workflow.settings import Settings, option, optional_seconds

SECTION = "sbi"


@dataclass(frozen=True, kw_only=True)
class SamplerSettings(Settings):
    """Adds the options that only make sense for a pipeline."""

    data: str = option("")
    theory: str = option("")
    covariance: str = option("")
    simulation: str = option("")
    noise_module: str = option("")
    time_limit: float | None = optional_seconds()
    blind: bool = option(False)

    def deciding_simulations(self) -> dict[str, str]:
        """The options that stored simulations depend on."""
        names = ["seed", "method", "noise_draws", "noise_module"]
        names += ["data", "theory", "covariance", "simulation"]
        return {f"[{SECTION}] {name}": str(getattr(self, name)) for name in names}


def read_settings(ini: Any) -> SamplerSettings:
    options = dict(ini.items(SECTION, defaults=False)) if ini.has_section(SECTION) else {}
    options.pop("resume", None)  # CosmoSIS adds it; a run always resumes
    return SamplerSettings.from_options(options)
