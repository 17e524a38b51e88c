"""Names for content, by which the compiler's caches find it."""

from __future__ import annotations

from tensorlet.base.internals import blake2b

_BULK = 1 << 21
"""From this many bytes on, OpenSSL's SHA-256, which most CPUs have instructions for, repays its loading."""


def digest(data: bytes | memoryview, total: int = 0) -> str:
    """Forty hexadecimal digits. `total`, the bytes of all that is being digested along with this, picks the hash."""
    if total < _BULK:
        return blake2b()(data, digest_size=20).hexdigest()
    import hashlib

    return hashlib.sha256(data).hexdigest()[:40]
