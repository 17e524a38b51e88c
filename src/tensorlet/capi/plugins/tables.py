"""The structs that plugins fill in, and the checks on them."""

from __future__ import annotations

from tensorlet.capi.bridge import Pointer, ffi, refusal

_ROOM = 64
"""A plugin that was built against later headers writes further fields, so each struct has this many spare copies."""


def new_struct(name: str, **fields: object) -> Pointer:
    """Zeroed, but for its `struct_size` and the given fields."""
    struct = ffi.new(f"{name}[]", _ROOM)
    _, last = ffi.typeof(name).fields[-1]
    struct[0] = {"struct_size": last.offset + ffi.sizeof(last.type), **fields}
    return struct


def require(struct: Pointer, entries: str) -> None:
    """Refuses a struct in which one of the named fields is zero or NULL."""
    for entry in entries.split():
        if not getattr(struct, entry):
            raise refusal(f"'{entry}' in {ffi.typeof(struct).cname.strip(' *').removeprefix('struct ')} must be set")


def require_version(params: Pointer, major: int) -> None:
    """The library fills in its version, and a plugin may answer with its own."""
    if params.major_version != major:
        raise refusal(f"It has the major version {params.major_version}, where this library has {major}")
