"""The `[sbi]` section."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.settings import SECTION, Settings, option, optional_seconds
from sbi_sampler.methods.choose import require_method

_GENERAL_SECTIONS = ("default", "runtime", "output", "pipeline")
_BLINDING = _, _BLINDING_HEADER = "blind", "blinding-header"
# Any text is a value of these, and configs use such names for their modules' files.
_COMMON_WORDS = ("data", "theory", "covariance", "simulation", "parameters")


@dataclass(frozen=True, kw_only=True)
class SamplerSettings(Settings):
    """Adds the options that only make sense for a pipeline."""

    data: str = option("")
    theory: str = option("")
    covariance: str = option("")
    simulation: str = option("")
    noise_module: str = option("")
    replaces: str = option("")
    fast_parameters: str = option("")
    setup_wait: float | None = optional_seconds()


def read_settings(ini: Any) -> SamplerSettings:
    _refuse_misplaced(ini)
    options = dict(ini.items(SECTION, defaults=False)) if ini.has_section(SECTION) else {}
    options.pop("resume", None)  # CosmoSIS adds it; a run always resumes
    settings = SamplerSettings.from_options(options)
    if settings.stage != "all" and len(ini.get("runtime", "sampler", fallback="").split()) > 1:
        raise SbiError(f"stage = {settings.stage} needs `sampler = sbi` with no other sampler.")
    return replace(settings, blind=is_blind(ini))


def is_blind(ini: Any) -> bool:
    """Wherever the config says so, since a value that has been seen cannot be unseen."""
    is_overruled = "blind" in _own_options(ini, SECTION)
    return any(
        (settings := _as_setting("blind", value)) and settings.blind
        for section, name, value in _general_options(ini)
        if name == _BLINDING_HEADER
        or (name == "blind" and not (section == "DEFAULT" and is_overruled))
    )


def _refuse_misplaced(ini: Any) -> None:
    ours = {setting.name for setting in fields(SamplerSettings)} - {"blind", *_COMMON_WORDS}
    given = _own_options(ini, SECTION)
    for section, name, value in _general_options(ini):
        if section == SECTION:
            continue
        if section.strip().lower() == SECTION:
            raise SbiError(f"[{section}] {name} would be ignored. Spell the section [{SECTION}].")
        is_header = name.replace("_", "-") == _BLINDING_HEADER
        if is_header and not (name == _BLINDING_HEADER and section in ("output", "DEFAULT")):
            raise SbiError(
                f"[{section}] {name} would be ignored. Write [output] {_BLINDING_HEADER}."
            )
        if name in ours and name not in given and _as_setting(name, value):
            raise SbiError(
                f"The sampler does not read [{section}] {name}. Set {name} in [{SECTION}]."
            )


def _general_options(ini: Any) -> Iterator[tuple[str, str, str]]:
    """Those of our section and of CosmoSIS's own, in any letter case."""
    modules = ini.get("pipeline", "modules", fallback="").split()
    for section in ("DEFAULT", *ini.sections()):
        if section.strip().lower() in (SECTION, *_GENERAL_SECTIONS) and section not in modules:
            for name, text in _own_options(ini, section).items():
                yield (
                    section,
                    name.lower(),
                    ini.get(section, name, fallback=text) if name in _BLINDING else text,
                )


def _own_options(ini: Any, section: str) -> dict[str, str]:
    if section == "DEFAULT":
        return ini.defaults()
    return dict(ini.items(section, raw=True, defaults=False)) if ini.has_section(section) else {}


def _as_setting(name: str, value: str) -> SamplerSettings | None:
    """None if the value shows that it is not meant for us, as with KiDS's `blind = A`."""
    try:
        settings = SamplerSettings.from_options({name: value})
        require_method(settings)
    except SbiError:
        return None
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
