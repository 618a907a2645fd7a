"""The options of a run. docs/options.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.options import require_known

MOST_SIMULATIONS = 1_000_000
_LEAST_VERIFIED = 20
_TRUTH_VALUES = {
    "t": True,
    "true": True,
    "y": True,
    "yes": True,
    "1": True,
    "on": True,
} | dict.fromkeys(("f", "false", "n", "no", "0", "off"), False)


SECTION = "sbi"


def _choice(*choices: str) -> Any:
    return field(default=choices[0], metadata={"kind": str, "choices": choices})


def _number(default: float | None, kind: type, low: float, high: float) -> Any:
    return field(default=default, metadata={"kind": kind, "range": (low, high)})


def option(default: str | bool) -> Any:
    return field(default=default, metadata={"kind": type(default)})


def optional_seconds() -> Any:
    return _number(None, float, 1e-3, 1e8)


@dataclass(frozen=True, kw_only=True)
class Settings:
    simulations: int | None = _number(None, int, 1, MOST_SIMULATIONS)
    round_size: int | None = _number(None, int, 1, MOST_SIMULATIONS)
    overlap: int = _number(0, int, 0, MOST_SIMULATIONS)
    noise_draws: int | None = _number(None, int, 1, 10_000)
    seed: int = _number(0, int, 0, 2**63 - 1)
    method: str = option("nle")
    mode: str = _choice("active", "batch", "amortised")
    compression: str = _choice("adaptive", "fixed")
    parameters: str = option("")
    cheap_run: str = field(default="", metadata={"kind": Path})
    nuisance: str = _choice("harden", "truncate")
    device: str = _choice("auto", "cpu", "gpu")
    samples: int = _number(6000, int, 100, 1_000_000)
    verify: int = _number(0, int, 0, MOST_SIMULATIONS)
    time_limit: float | None = optional_seconds()
    stage: str = _choice("all", "simulate", "train")
    blind: bool = option(False)
    report: bool = option(True)

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, rules = getattr(self, setting.name), setting.metadata
            if "choices" in rules:
                require_known(value, rules["choices"], f"a value of `{setting.name}`")
            if "range" in rules and (value is not None or setting.default is not None):
                low, high = rules["range"]
                if not (_is_number(value, rules["kind"]) and low <= value <= high):
                    kind = "a whole number" if rules["kind"] is int else "a number"
                    raise SbiError(
                        f"`{setting.name}` must be {kind} from {low:,} to {high:,}, not {value}."
                    )
                object.__setattr__(self, setting.name, rules["kind"](value))
        if not isinstance(self.parameters, str):
            raise SbiError("`parameters` must be one string of names, with spaces between them.")
        if not isinstance(self.cheap_run, str | Path):
            raise SbiError("`cheap_run` must be the path of a finished run's chain or folder.")
        object.__setattr__(self, "cheap_run", str(self.cheap_run))
        if self.verify and not _LEAST_VERIFIED <= self.verify <= self.samples:
            raise SbiError(
                f"`verify` must be 0, or from {_LEAST_VERIFIED} to `samples` ({self.samples:,}), "
                f"not {self.verify}."
            )
        if self.method == "paper" and self.noise_draws not in (None, 1):
            raise SbiError("method = paper takes one draw per simulation; remove `noise_draws`.")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Any:
        """Settings from values or from their text in an ini file."""
        known = {setting.name: setting.metadata for setting in fields(cls)}
        values = {}
        for name, value in options.items():
            require_known(name, known, "an option of the sbi sampler")
            if isinstance(value, str):
                value = _parse(name, value.strip().strip("\"'"), known[name])
            if value is not None:
                values[name] = value
        return cls(**values)

    def deciding_simulations(self, *more: str) -> dict[str, str]:
        """The options that stored simulations depend on, with `more` of them, by their labels.

        One that is not set is left out, so that adding an option leaves older stores valid.
        """
        values = {name: getattr(self, name) for name in ("seed", "noise_draws", *more)}
        # Every method but the paper's asks the same of a simulation, so they share a store.
        values["method"] = "paper" if self.method == "paper" else "nle"
        return {f"[{SECTION}] {name}": str(v) for name, v in values.items() if v not in ("", None)}

    def draws_per_simulation(self, size: int, *, declared: bool, free: bool) -> int:
        """How many noisy vectors of `size` points each simulation gives.

        Noise is `declared` if it is the Gaussian of a known covariance, and `free` if drawing it
        again costs nothing. Zero stands for infinitely many draws: the Gaussian itself.
        """
        if self.method == "paper" or not (free or declared):
            return 1
        if self.noise_draws is not None:
            return self.noise_draws
        return 0 if declared else max(8, min(64, 50_000 // size))


def _is_number(value: Any, kind: type) -> bool:
    try:
        return bool(kind(value) == value)
    except TypeError, ValueError, OverflowError:
        return False


def _parse(name: str, text: str, rules: Mapping[str, Any]) -> Any:
    kind = rules["kind"]
    if not text or (text.lower() == "auto" and "range" in rules):
        return None
    if kind in (str, Path):
        return text.lower() if kind is str else text
    try:
        if kind is bool:
            return _TRUTH_VALUES[text.lower()]
        return int(text) if text.isdigit() else float(text)
    except KeyError, ValueError:
        expected = "T or F" if kind is bool else "a number"
        raise SbiError(f"`{name}` must be {expected}, not {text}.") from None
