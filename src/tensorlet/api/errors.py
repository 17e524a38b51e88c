"""`tf.errors`: the error classes and their status codes."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.base.errors": (
        "ABORTED ALREADY_EXISTS CANCELLED DATA_LOSS DEADLINE_EXCEEDED FAILED_PRECONDITION INTERNAL INVALID_ARGUMENT "
        "NOT_FOUND OK OUT_OF_RANGE PERMISSION_DENIED RESOURCE_EXHAUSTED UNAUTHENTICATED UNAVAILABLE UNIMPLEMENTED "
        "UNKNOWN AbortedError AlreadyExistsError CancelledError DataLossError DeadlineExceededError "
        "FailedPreconditionError InternalError InvalidArgumentError NotFoundError OpError "
        "OperatorNotAllowedInGraphError OutOfRangeError PermissionDeniedError ResourceExhaustedError "
        "UnauthenticatedError UnavailableError UnimplementedError UnknownError"
    ),
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
