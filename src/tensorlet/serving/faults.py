"""The server's errors and its log."""

from __future__ import annotations

import asyncio
import sys
import time
import traceback

from tensorlet.base import errors
from tensorlet.base.printable import printable
from tensorlet.base.redaction import redacted

_LONGEST_MESSAGE = 2000
"""In bytes. Messages quote requests, and gRPC's clients refuse a status above 8 KB, which is 3 characters a byte."""
_EXPECTED = {
    TimeoutError: (errors.DEADLINE_EXCEEDED, "The deadline passed before the request was answered"),
    asyncio.CancelledError: (errors.CANCELLED, "The request was cancelled"),
    MemoryError: (errors.RESOURCE_EXHAUSTED, "There is not enough memory"),
}

Status = tuple[int, str]
"""A code and a message."""
OK: Status = errors.OK, ""


def invalid(message: str) -> errors.OpError:
    return errors.InvalidArgumentError(None, None, message)


def log(text: str) -> None:
    """One write for each line, so that workers' lines do not mix."""
    sys.stderr.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(redacted(text))}\n")
    sys.stderr.flush()


def code_of(error: BaseException) -> int:
    if isinstance(error, errors.OpError):
        return error.error_code
    return next((code for kind, (code, _) in _EXPECTED.items() if isinstance(error, kind)), errors.INTERNAL)


def status_of(error: BaseException) -> Status:
    """The code and the message to report. A fault in Tensorlet itself is also logged, with its traceback."""
    if isinstance(error, errors.OpError):
        message = error.message
    elif not (message := next((text for kind, (_, text) in _EXPECTED.items() if isinstance(error, kind)), "")):
        message = redacted(f"{type(error).__name__}: {error}")
        for line in "".join(traceback.format_exception(error)).splitlines():
            log(line[:_LONGEST_MESSAGE])
    return code_of(error), message.encode(errors="backslashreplace")[:_LONGEST_MESSAGE].decode(errors="ignore")


def error_of(status: Status) -> errors.OpError:
    return errors.exception_type_from_error_code(status[0])(None, None, status[1])
