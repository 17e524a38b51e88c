"""The masked CRC-32C that TensorFlow's files carry."""

from __future__ import annotations

from typing import Any

import google_crc32c
import numpy as np


def masked_crc(*chunks: Any) -> int:
    """The checksum of the concatenation of some contiguous buffers."""
    crc = 0
    for chunk in chunks:
        # Every release of the binding takes bytes and arrays, but not every one takes a memoryview.
        crc = google_crc32c.extend(crc, chunk if isinstance(chunk, bytes) else np.frombuffer(chunk, np.uint8))
    return masked(crc)


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
