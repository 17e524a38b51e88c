"""Turns the exceptions of storage libraries into TensorFlow's errors, and retries those that may pass."""

from __future__ import annotations

import errno
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from tensorlet.base import cancellation, errors
from tensorlet.filesystem.local import from_os_error

Result = TypeVar("Result")

ATTEMPTS = 7
FIRST_DELAY_SECONDS = 0.1
PATIENCE_SECONDS = 30.0
"""After this long, no attempt but the second is started."""
LONGEST_PAUSE_SECONDS = 120.0
"""A server that asks for a longer one is given up on."""

_BY_STATUS = {
    400: errors.InvalidArgumentError,
    401: errors.UnauthenticatedError,
    402: errors.PermissionDeniedError,
    403: errors.PermissionDeniedError,
    404: errors.NotFoundError,
    405: errors.UnimplementedError,
    407: errors.UnauthenticatedError,
    408: errors.UnavailableError,
    410: errors.NotFoundError,
    414: errors.InvalidArgumentError,
    416: errors.OutOfRangeError,
    421: errors.UnavailableError,
    425: errors.UnavailableError,
    429: errors.UnavailableError,
    451: errors.PermissionDeniedError,
    501: errors.UnimplementedError,
    507: errors.ResourceExhaustedError,
    511: errors.UnauthenticatedError,
}
_BY_S3_CODE = {"RequestTimeout": 408, **dict.fromkeys(["ExpiredToken", "InvalidToken", "TokenRefreshRequired"], 401)}
"""S3 sends these with the status 400."""
# By name, since the libraries that define most of these are optional. The first match counts.
_BY_CLASS = {
    errors.UnauthenticatedError: (
        "NoCredentialsError PartialCredentialsError CredentialRetrievalError TokenRetrievalError SSOError "
        "DefaultCredentialsError RefreshError SSLCertVerificationError"
    ),
    errors.FailedPreconditionError: "IsADirectoryError NotADirectoryError",
    errors.InvalidArgumentError: "InvalidURL ParamValidationError",
    errors.UnavailableError: (
        "ConnectionError TimeoutError gaierror EOFError IncompleteRead IncompleteReadError HTTPClientError "
        "ResponseParserError ClientConnectionError ClientPayloadError HttpProcessingError ChecksumError"
    ),
    errors.UnknownError: "TooManyRedirects",
    errors.NotFoundError: "FileNotFoundError",
    errors.PermissionDeniedError: "PermissionError",
    errors.AlreadyExistsError: "FileExistsError",
    errors.UnimplementedError: "NotImplementedError",
}
_ADVICE: dict[object, str] = {
    errors.NotFoundError: "No such file or directory",
    errors.PermissionDeniedError: "Access is denied",
    errors.UnauthenticatedError: "The credentials are missing, expired or wrong",
    errors.UnavailableError: "The server cannot be reached, or did not answer in full",
    "NoCredentialsError": "There are no credentials; for a public bucket, set FSSPEC_S3_ANON=true",
    "SSLCertVerificationError": "The server's certificate is not trusted",
    "TooManyRedirects": "The server redirects in a loop",
}


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Innermost first: the libraries wrap the telling error in a vaguer one, such as a missing file."""
    if error is not None:
        yield from _causes(error.__cause__)
        yield error


def _status(error: Any) -> int:
    if isinstance(response := getattr(error, "response", None), dict):
        stated = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return _BY_S3_CODE.get(response.get("Error", {}).get("Code"), stated)
    if isinstance(error, OSError) and str(error).startswith("Forbidden"):  # all that gcsfs keeps of a 403
        return 403
    return next((code for name in ("status", "code") if isinstance(code := getattr(error, name, None), int)), 0)


def translated(path: str, error: Exception) -> errors.OpError:
    for cause in _causes(error):
        classes, status = {kind.__name__ for kind in type(cause).__mro__}, _status(cause)
        kind = next((kind for kind, names in _BY_CLASS.items() if classes.intersection(names.split())), None)
        if status >= 400 and kind is not errors.UnavailableError:
            kind = _BY_STATUS.get(status, errors.UnavailableError if status >= 500 else kind or errors.UnknownError)
        if kind is None and getattr(cause, "errno", None) in (errno.ENETUNREACH, errno.EHOSTUNREACH):
            kind = errors.UnavailableError
        if kind is not None:
            detail = "" if kind is errors.NotFoundError else f" ({type(cause).__name__}: {cause})"
            advice = next((_ADVICE[key] for key in (*classes, kind) if key in _ADVICE), "The request failed")
            return kind(None, None, f"{path}; {advice}{detail}")
    if isinstance(error, OSError):
        return from_os_error(path, error)
    kind = errors.InvalidArgumentError if isinstance(error, ValueError | TypeError) else errors.UnknownError
    return kind(None, None, f"{path}; {type(error).__name__}: {error}")


def _pause_asked(error: Exception) -> float:
    """The seconds in a `Retry-After` header, which may also be a date by the server's clock (RFC 9110, 10.2.3)."""
    for cause in _causes(error):
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            found: Any = cause
            headers = found.headers if hasattr(cause, "headers") else found.response["ResponseMetadata"]["HTTPHeaders"]
            if (asked := headers["retry-after"].strip()).isdecimal():
                return float(asked)
            now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
            return parsedate_to_datetime(asked).timestamp() - now
    return 0


def retrying(path: str, action: Callable[[], Result]) -> Result:
    """Calls `action`, again after a growing pause for as long as it is unavailable and the bounds allow.

    The library's own exception is not chained to the error, since it may hold a signed URL or a request's headers.
    """
    deadline, attempt = time.monotonic() + PATIENCE_SECONDS, 0
    while True:
        attempt += 1
        try:
            return action()
        except (errors.OpError, MemoryError):
            raise
        except Exception as cause:
            error, asked = translated(path, cause), _pause_asked(cause)
        if not isinstance(error, errors.UnavailableError):
            raise error
        if asked > LONGEST_PAUSE_SECONDS:
            raise errors.reworded(error, f"{error.message}. It asks for a pause of {asked:,.0f} s.")
        if attempt >= ATTEMPTS or (attempt > 1 and time.monotonic() > deadline):
            raise errors.reworded(error, f"{error.message}. Gave up after {attempt} attempts.")
        growing = FIRST_DELAY_SECONDS * 2 ** (attempt - 1) * random.SystemRandom().uniform(0.5, 1)
        until = time.monotonic() + max(growing, asked)
        cancellation.poll()
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))
            cancellation.poll()
