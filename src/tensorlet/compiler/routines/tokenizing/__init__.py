"""Routines for TensorFlow Text's ops. Most are also their own plain version, which Python runs.

So they keep to what means the same in Python: no number wraps, and none that is shifted or divided is negative.
`data` is a batch's strings joined, and `bounds` is where each starts and the last ends. Offsets count from a string's
own start. `splits` is given the number of results before each string and after the last, which is also returned.
"""

from typing import Any

import numpy as np

from tensorlet.base.timeouts import interruptible
from tensorlet.compiler.routines import NativeRoutine


class TextRoutine(NativeRoutine):
    """In Python it reads its arrays as Python's numbers, and raises whatever makes the native code decline."""

    @interruptible
    def in_python(self, *arguments: Any) -> int | None:
        views = (x.view(np.uint8).data.cast(x.dtype.char) if isinstance(x, np.ndarray) else x for x in arguments)
        return self.source(*views)
