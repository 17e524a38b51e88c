"""One element of a tensor, as TensorFlow prints it."""

import re
from typing import Any

import numpy as np

from tensorlet.core.arrays import is_float

_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}


def element(value: Any, dtype: np.dtype) -> bytes:
    if isinstance(value, bytes):
        return re.sub(rb"[\x00-\x1f\x7f\"'\\]", lambda match: _ESCAPES.get(match[0], b"\\%03o" % ord(match[0])), value)
    if dtype.kind == "c":
        return b"(%g, %g)" % (value.real, value.imag)
    if not is_float(dtype):
        return b"%d" % int(value)
    kind, short, full = (np.float64, b"%.15g", b"%.17g") if dtype == np.float64 else (np.float32, b"%.6g", b"%.9g")
    return (short if kind(float(short % value)) == kind(value) else full) % value
