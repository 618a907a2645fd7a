"""Nested dataclasses of arrays in one `.npz` file, with no pickle. See docs/models.md."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError
from sbi_sampler.core.prior_records import prior_from_record, prior_to_record
from sbi_sampler.core.priors import Prior
from sbi_sampler.core.storage.files import replacing, write_error

_INDEX = "index"


def unsaved() -> Any:
    """A field that only training needs. It is empty in a loaded object."""
    return field(default_factory=lambda: np.empty(0), metadata={"unsaved": True})


@dataclass(frozen=True)
class Archive:
    """A kind of file. `kinds` names every class that it may hold; nothing else is ever built."""

    name: str
    version: int
    kinds: Mapping[str, type]

    def write(self, path: Path, root: Any) -> None:
        writer = _Writer({kind: name for name, kind in self.kinds.items()})
        index = {"format": self.name, "format_version": self.version, "root": writer.encode(root)}
        text = json.dumps(index | {"objects": writer.objects}).encode()
        arrays: dict[str, Any] = {_INDEX: np.frombuffer(text, np.uint8), **writer.arrays}
        try:
            with replacing(path) as file:
                np.savez(file, **arrays)
        except OSError as error:
            raise write_error(path, error) from None

    def read(self, path: Path, prior: Prior | None = None) -> Any:
        """A given `prior` stands for the stored one."""
        try:
            with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as arrays:
                index = json.loads(arrays[_INDEX].tobytes())
                if index["format"] != self.name:
                    raise ValueError
                if index["format_version"] > self.version:
                    raise SbiError(f"{path} is from a newer release of cosmosis-sbi. Upgrade.")
                built: list[Any] = []
                for item in index["objects"]:  # each refers only to those before it
                    is_given = prior and item["kind"] == "prior"
                    built.append(prior if is_given else self._build(item, built, arrays))
                return _decode(index["root"], built, arrays)
        except FileNotFoundError:
            raise SbiError(f"{path} does not exist.") from None
        except OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile:
            raise SbiError(f"{path} is damaged, or is not a {self.name}.") from None

    def _build(self, item: Mapping[str, Any], built: list[Any], arrays: Mapping[str, Array]) -> Any:
        if item["kind"] == "prior":
            return prior_from_record(item["fields"])
        values = {name: _decode(value, built, arrays) for name, value in item["fields"].items()}
        return self.kinds[item["kind"]](**values)


class _Writer:
    def __init__(self, names: Mapping[type, str]) -> None:
        self._names = names
        self._numbers: dict[int, int] = {}
        self.objects: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, np.ndarray):
            # "K" keeps the order in which its axes lie in memory.
            self.arrays[name := f"array{len(self.arrays)}"] = value.copy("K")
            return {"array": name}
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        if isinstance(value, slice):
            return {"slice": self.encode((value.start, value.stop))}
        if isinstance(value, dict):
            return {"items": {key: self.encode(item) for key, item in value.items()}}
        if id(value) not in self._numbers:
            self.objects.append(self._describe(value))
            self._numbers[id(value)] = len(self.objects) - 1
        return {"object": self._numbers[id(value)]}

    def _describe(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Prior):
            return {"kind": "prior", "fields": prior_to_record(value)}
        kind = self._names[type(value)]
        saved = [item.name for item in fields(value) if "unsaved" not in item.metadata]
        return {"kind": kind, "fields": {name: self.encode(getattr(value, name)) for name in saved}}


def _decode(value: Any, built: list[Any], arrays: Mapping[str, Array]) -> Any:
    match value:
        case list():
            return tuple(_decode(item, built, arrays) for item in value)
        case {"array": name}:
            return arrays[name]
        case {"slice": ends}:
            return slice(*ends)
        case {"items": items}:
            return {key: _decode(item, built, arrays) for key, item in items.items()}
        case {"object": number}:
            return built[number]
    return value
