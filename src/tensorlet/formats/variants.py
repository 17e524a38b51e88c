"""The variants in a checkpoint, such as an iterator's state. Each is kept as the message that was stored."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from tensorlet.formats.checksums import masked
from tensorlet.formats.varints import read_varint, varint


@dataclass(frozen=True, repr=False)
class StoredVariant:
    data: bytes
    """A serialized VariantTensorDataProto."""
    shape, ndim = (), 0

    def __repr__(self) -> str:
        return f"<variant of {len(self.data):,} bytes>"


def are_stored(value: Any) -> bool:
    """Whether a tensor's value is made only of such variants, which are the ones that can be saved."""
    items = value.flat if isinstance(value, np.ndarray) else [None]
    return all(isinstance(item, StoredVariant) for item in items)


def encode(items: Any) -> tuple[bytes, int]:
    """Their bytes in a bundle, and its checksum. Each is a length, the message, and a checksum of all so far."""
    pieces, crc = [], 0
    for item in items:
        crc = google_crc32c.extend(crc, struct.pack("<Q", len(item.data)) + item.data)
        pieces += [varint(len(item.data)), item.data, check := struct.pack("<I", masked(crc))]
        crc = google_crc32c.extend(crc, check)
    return b"".join(pieces), masked(crc)


def decode(data: bytes, count: int, checksum: int) -> np.ndarray:
    items, position = [], 0
    while position < len(data):
        size, start = read_varint(data, position)
        items.append(StoredVariant(data[start : start + size]))
        position = start + size + 4
    if len(items) != count or encode(items) != (data, checksum):
        raise ValueError("its checksum does not match")
    return np.fromiter(items, object, count)
