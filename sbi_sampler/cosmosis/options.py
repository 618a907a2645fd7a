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
