"""The running library, as cffi sees it. `lib` has the functions that are written in C, the enums and the constants."""

from __future__ import annotations

from importlib import import_module
from typing import Any, TypeAlias

from tensorlet.base import errors

ffi: Any = import_module("_tensorlet_c").ffi
lib: Any = import_module("_tensorlet_c").lib
native: Any = import_module("_tensorlet_arrays")

Pointer: TypeAlias = Any
"""A cffi pointer or struct."""


def invalid(message: str) -> errors.OpError:
    """Like `core.arrays.invalid`, for programs that never need NumPy."""
    return errors.InvalidArgumentError(None, None, message)


def refusal(reason: str) -> errors.OpError:
    return errors.FailedPreconditionError(None, None, reason)


class Reporting:
    """A handle through which C code fails. The first error stands."""

    error: BaseException | None = None

    def defer(self, error: BaseException | None) -> None:
        self.error = self.error or error

    def check(self) -> None:
        if (error := self.error) is not None:
            self.error = None  # The traceback leads back here, and a cycle would keep tensors alive.
            try:
                raise error
            finally:
                del error
