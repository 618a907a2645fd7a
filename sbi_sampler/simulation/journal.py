"""An append-only file of checksummed records, which survives being cut off at any byte."""

import json
import logging
import math
import os
import struct
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.errors import SbiError

log = logging.getLogger(__name__)

_MAGIC = b"SBIR"
_HEADER = struct.Struct("<4sIQI")  # magic, bytes of JSON, bytes of numbers, CRC-32 of both
_FLOAT = np.dtype("<f8")
_SECONDS_BETWEEN_SYNCS = 1.0

Record = tuple[dict[str, Any], dict[str, Array]]


def read_records(path: Path) -> Iterator[Record]:
    """Every intact record, in order. Reading goes on after a damaged one."""
    content = path.read_bytes() if path.exists() else b""
    view, position, intact = memoryview(content), 0, 0
    while (position := content.find(_MAGIC, position)) >= 0:
        start = position + _HEADER.size
        if start > len(content):
            break
        _, text_size, numbers_size, checksum = _HEADER.unpack_from(content, position)
        body = view[start : start + text_size + numbers_size]
        if not text_size or len(body) < text_size + numbers_size or zlib.crc32(body) != checksum:
            position += 1
            continue
        yield _decode(body, text_size)
        intact += _HEADER.size + len(body)
        position = start + len(body)
    if intact < len(content):
        log.warning(f"Skipped {len(content) - intact} bytes of incomplete records in {path}.")


def _decode(body: memoryview, text_size: int) -> Record:
    fields = json.loads(bytes(body[:text_size]))
    numbers, arrays = np.frombuffer(body[text_size:], _FLOAT), {}
    for name, shape in fields.pop("arrays").items():
        size = math.prod(shape)
        arrays[name], numbers = numbers[:size].reshape(shape).copy(), numbers[size:]
    return fields, arrays


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self._path, self._file, self._synced = path, path.open("ab", buffering=0), time.monotonic()

    def append(self, fields: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        shapes = {name: array.shape for name, array in arrays.items()}
        text = json.dumps({**fields, "arrays": shapes}).encode()
        numbers = b"".join(np.asarray(array, _FLOAT).tobytes() for array in arrays.values())
        body = text + numbers
        record = memoryview(_HEADER.pack(_MAGIC, len(text), len(numbers), zlib.crc32(body)) + body)
        try:
            while record:
                record = record[self._file.write(record) :]
            # A write outlives its process at once; a sync is for power cuts, and is slow.
            if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
        except OSError as error:
            raise SbiError(
                f"Cannot write to {self._path}: {error.strerror}. Earlier simulations are safe; "
                "make room and run the same command again."
            ) from None

    def close(self) -> None:
        self._file.close()
