"""C arrays, strings, buffers and statuses, to and from Python values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tensorlet.base import errors
from tensorlet.capi import handles
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib

T = TypeVar("T")


def _check(pointer: Pointer, count: int) -> None:
    if count < 0 or (count and not pointer):
        raise invalid(f"An array's length is {count}" if count < 0 else f"An array of {count} items is NULL")


def items(pointer: Pointer, count: int) -> list[Any]:
    """The numbers, pointers or structs in an array."""
    _check(pointer, count)
    return ffi.unpack(pointer, count) if count else []


def at(found: Sequence[T], index: int, what: str, error: Callable[..., Exception] = errors.InvalidArgumentError) -> T:
    """The item at an index that C gave. `what` names the items, in the plural."""
    if not 0 <= index < len(found):
        raise error(None, None, f"Index {index} is out of range for the {len(found)} {what}")
    return found[index]


def extents(shape: Any) -> list[int]:
    """Those of a TensorShape, with -1 for an unknown one. An unknown rank has none."""
    return [-1 if extent is None else extent for extent in shape or ()]


def objects(pointer: Pointer, count: int) -> list[Any]:
    """The objects behind an array of handles."""
    return [handles.get(item) for item in items(pointer, count)]


def fill(pointer: Pointer, room: int, values: Sequence[Any]) -> int:
    """Writes as many values as there is room for, and says how many that was."""
    count = min(room, len(values))
    _check(pointer, count)
    for index in range(count):
        pointer[index] = values[index]
    return count


def clear(pointer: Pointer, count: int) -> None:
    """Sets an array of pointers or structs to zero."""
    _check(pointer, count)
    write(pointer, bytes(count * ffi.sizeof(ffi.typeof(pointer).item)))


def write(pointer: Pointer, content: bytes) -> None:
    """Copies bytes, with no terminator, into the caller's memory."""
    _check(pointer, len(content))
    if content:
        ffi.memmove(pointer, content, len(content))


def lay_out(items: list[Any], starts: Pointer, storage: Pointer, room: int) -> None:
    """Points `starts` at places in `storage`, one after the other, for items of these lengths."""
    if (needed := sum(map(len, items))) > room:
        raise invalid(f"Not enough storage to hold the requested list: it needs {needed}, and there is {room}")
    places = []
    for item in items:
        places.append(storage)
        storage += len(item)
    fill(starts, len(items), places)


def fill_strings(starts: Pointer, lengths: Pointer, count: int, storage: Pointer, room: int, texts: Any) -> None:
    """Writes up to `count` strings into `storage`, with no terminators, and says where each is."""
    parts = [*map(as_data, texts[: max(count, 0)])]
    lay_out(parts, starts, ffi.cast("char*", storage), room)
    write(storage, b"".join(parts))
    fill(lengths, count, [*map(len, parts)])


def data(pointer: Pointer, length: int) -> bytes:
    _check(pointer, length)
    return ffi.buffer(pointer, length)[:] if length else b""


def string(pointer: Pointer) -> str:
    """A terminated string. Bytes that are not UTF-8 survive the way back."""
    if not pointer:
        raise invalid("A string is NULL")
    return ffi.string(pointer).decode("utf-8", "surrogateescape")


def strings(pointer: Pointer, count: int) -> list[str]:
    return [string(item) for item in items(pointer, count)]


def as_data(value: Any) -> bytes:
    """The bytes of bytes, text or a message."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    return value if isinstance(value, bytes) else value.SerializeToString(deterministic=True)


def allocated(value: str | bytes) -> Pointer:
    """A terminated copy for the caller to free()."""
    content = as_data(value) + b"\0"
    memory = lib.malloc(len(content))
    if not memory:
        raise MemoryError
    ffi.memmove(memory, content, len(content))
    return ffi.cast("char*", memory)


def described(message: Any, length: Pointer) -> Pointer:
    """A message's text form for the caller to free(). Its length goes to `length`, unless that is NULL."""
    content = as_data(str(message))
    if length:
        length[0] = len(content)
    return allocated(content)


def parse(message_type: Any, content: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message_type.FromString(content)
    except DecodeError:
        raise invalid(f"The bytes are not a valid {message_type.DESCRIPTOR.name}") from None


def read_buffer(buffer: Pointer, message_type: Any = None) -> Any:
    """A TF_Buffer's bytes, or the message in them."""
    content = data(buffer.data, buffer.length)
    return content if message_type is None else parse(message_type, content)


def write_buffer(buffer: Pointer, value: Any) -> None:
    """Puts bytes or a message in a TF_Buffer, which must be empty."""
    if buffer.data:
        raise invalid("Passing non-empty TF_Buffer is invalid.")
    content = as_data(value)
    if not lib.tl_fill_buffer(buffer, content, len(content)):
        raise MemoryError


def new_buffer(value: Any) -> Pointer:
    content = as_data(value)
    buffer = lib.TF_NewBufferFromString(content, len(content))
    if not buffer:
        raise MemoryError
    return buffer


def set_status(status: Pointer, error: BaseException, where: str = "") -> None:
    """Reports an exception with the code that TensorFlow has for it. A NULL status gets a line on standard error."""
    code, message = errors.INTERNAL, f"{type(error).__name__}: {error}"
    if isinstance(error, errors.OpError):
        code, message = error.error_code or errors.UNKNOWN, str(error.message)
    elif isinstance(error, OSError) and error.errno and status:
        lib.TF_SetStatusFromIOError(status, error.errno, as_data(str(error.filename or where)))
        return
    elif found := [code for kinds, code in _CODES if isinstance(error, kinds)]:
        code, message = found[0], str(error) or type(error).__name__
    if where and (not status or code == errors.INTERNAL) and not message.startswith(where):
        message = f"{where}: {message}"
    lib.tl_report(status, code, message.replace("\0", "\\0").encode("utf-8", "backslashreplace"))
    for key, value in dict(getattr(error, "experimental_payloads", None) or {}).items():
        lib.TF_SetPayload(status, as_data(key), as_data(value))


_CODES: list[tuple[Any, int]] = [
    ((ValueError, TypeError, OverflowError, IndexError), errors.INVALID_ARGUMENT),
    (KeyError, errors.NOT_FOUND),
    ((NotImplementedError, ImportError), errors.UNIMPLEMENTED),
    ((MemoryError, RecursionError), errors.RESOURCE_EXHAUSTED),
    (TimeoutError, errors.DEADLINE_EXCEEDED),
    (KeyboardInterrupt, errors.CANCELLED),
]


def error_in(status: Pointer) -> errors.OpError | None:
    """The exception for a status, or None if it is OK."""
    code = lib.TF_GetCode(status)
    if code == errors.OK:
        return None
    kind = errors.exception_type_from_error_code(code if code <= errors.UNAUTHENTICATED else errors.UNKNOWN)
    return kind(None, None, string(lib.TF_Message(status)))


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a C function with a new status, in place of `...` or else last, and raises the error that it sets."""
    status = lib.TF_NewStatus()
    try:
        given = [status if argument is ... else argument for argument in arguments]
        result = function(*given) if any(argument is ... for argument in arguments) else function(*given, status)
        if error := error_in(status):
            raise error
        return result
    finally:
        lib.TF_DeleteStatus(status)
