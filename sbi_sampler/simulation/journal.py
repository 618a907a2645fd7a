"""An append-only file of checksummed records, which survives being cut off at any byte."""

import json
import logging
import math
import mmap
import os
import struct
import time
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sbi_sampler.core.arrays import Array
from sbi_sampler.core.storage.files import write_error

log = logging.getLogger(__name__)

_MAGIC = b"SBIR"
_HEADER = struct.Struct("<4sIQI")  # magic, bytes of JSON, bytes of numbers, CRC-32 of both
_FLOAT = np.dtype("<f8")
_SECONDS_BETWEEN_SYNCS = 1.0

type Record = tuple[dict[str, Any], dict[str, Array]]


def read_records(path: Path) -> Iterator[Record]:
    """Every intact record, in order. Reading goes on after a damaged one."""
    if not (path.exists() and path.stat().st_size):
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        position, skipped = 0, len(content)
        while 0 <= (position := content.find(_MAGIC, position)) <= len(content) - _HEADER.size:
            _, text_size, numbers_size, checksum = _HEADER.unpack_from(content, position)
            start = position + _HEADER.size
            end = start + text_size + numbers_size
            if text_size and end <= len(content):
                body = content[start:end]
                if zlib.crc32(body) == checksum:
                    yield _decode(body, text_size)
                    position, skipped = end, skipped - (end - position)
                    continue
            position += 1
    if skipped:
        log.info(f"skipped {skipped} bytes of incomplete records in {path}")


def _decode(body: bytes, text_size: int) -> Record:
    fields = json.loads(body[:text_size])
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
            raise write_error(self._path, error) from None

    def close(self) -> None:
        try:
            with self._file:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise write_error(self._path, error) from None
