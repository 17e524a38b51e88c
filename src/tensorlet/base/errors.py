"""TensorFlow's error classes and status codes (`tf.errors`)."""

from __future__ import annotations

from typing import Any, ClassVar

from tensorlet.base import pickles
from tensorlet.base.redaction import redacted

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16


class OpError(Exception):
    """The base of all errors that carry a status code. No message shows the secrets in a URL."""

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int, *args: Any) -> None:
        message = redacted(message) if isinstance(message, str) else message
        super().__init__(message)
        self.node_def, self.op, self.message, self.error_code = node_def, op, message, error_code
        self.experimental_payloads = args[0] if args else {}

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.by_kind(type(self)), (None, None, self.message, self.error_code)


class _CodedError(OpError):
    """An error whose class fixes its code."""

    _code: ClassVar[int]

    def __init__(self, node_def: Any, op: Any, message: str, *args: Any) -> None:
        super().__init__(node_def, op, message, self._code, *args)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickles.by_kind(type(self)), (None, None, self.message, self.experimental_payloads)


class CancelledError(_CodedError):
    """The operation was cancelled."""

    _code = CANCELLED


class UnknownError(_CodedError):
    """A failure that fits no other class."""

    _code = UNKNOWN


class InvalidArgumentError(_CodedError):
    """An input or attr is wrong whatever state the system is in."""

    _code = INVALID_ARGUMENT


class DeadlineExceededError(_CodedError):
    """Time ran out before the operation finished."""

    _code = DEADLINE_EXCEEDED


class NotFoundError(_CodedError):
    """A file, node, op or resource does not exist."""

    _code = NOT_FOUND


class AlreadyExistsError(_CodedError):
    """What was to be created is already there."""

    _code = ALREADY_EXISTS


class PermissionDeniedError(_CodedError):
    """The caller, or the model, may not do this."""

    _code = PERMISSION_DENIED


class ResourceExhaustedError(_CodedError):
    """Memory, disk space or a quota ran out."""

    _code = RESOURCE_EXHAUSTED


class FailedPreconditionError(_CodedError):
    """The system is in the wrong state, as when a variable is read before it has a value."""

    _code = FAILED_PRECONDITION


class AbortedError(_CodedError):
    """The operation was given up because of a concurrent one."""

    _code = ABORTED


class OutOfRangeError(_CodedError):
    """Reading went past the end of the data."""

    _code = OUT_OF_RANGE


class UnimplementedError(_CodedError):
    """An op, attr value or dtype is not implemented."""

    _code = UNIMPLEMENTED


class InternalError(_CodedError):
    """An invariant of the runtime is broken."""

    _code = INTERNAL


class UnavailableError(_CodedError):
    """A service cannot be reached just now."""

    _code = UNAVAILABLE


class DataLossError(_CodedError):
    """Data is truncated or corrupt."""

    _code = DATA_LOSS


class UnauthenticatedError(_CodedError):
    """The request has no valid credentials."""

    _code = UNAUTHENTICATED


class OperatorNotAllowedInGraphError(TypeError):
    """A symbolic tensor was used where Python needs a value, as in an `if`."""


_BY_CODE = {error._code: error for error in _CodedError.__subclasses__()}


def reworded(error: OpError, message: str) -> OpError:
    """An error of the same kind with another message."""
    return _BY_CODE.get(error.error_code, UnknownError)(None, None, message)


def exception_type_from_error_code(error_code: int) -> type[_CodedError]:
    return _BY_CODE[error_code]


def error_code_from_exception_type(cls: type) -> int:
    return getattr(cls, "_code", UNKNOWN)


def refuse_options(options: Any, *names: str) -> None:
    """Raises if one of these options is set."""
    for name in names:
        if getattr(options, name, None):
            raise UnimplementedError(None, None, f"Tensorlet does not implement {type(options).__name__}.{name}")
