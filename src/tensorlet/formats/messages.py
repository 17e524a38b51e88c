"""The protobuf classes of `messages.proto`, as attributes of this module: `messages.GraphDef`, `messages.Example`.

They live in a private descriptor pool, so they can share a process with TensorFlow's classes of the same names, and
they need no generated code, which would tie the package to one protobuf release. Where the stand-in has taken
TensorFlow's place, they live in the default pool, so that they fit into other packages' messages.
"""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tensorlet.base import stand_in
from tensorlet.formats.varints import read_varint

__all__ = ["POOL", "DecodeError"]

SHARED_FILE = "tensorlet/messages.proto"


def descriptors(path: str = "") -> list[bytes]:
    """The serialized files of a descriptor set. By default that of `messages.proto` is last, after its imports."""
    with open(path or os.path.join(os.path.dirname(__file__), "messages.binpb"), "rb") as file:
        data = file.read()
    files, position = [], 0
    while position < len(data):  # a descriptor set is, for each file, a one-byte tag, a length and the content
        length, start = read_varint(data, position + 1)
        position = start + length
        files.append(data[start:position])
    return files


@cache
def share() -> bool:
    """Adds the messages to protobuf's default pool, unless somebody's copy of TensorFlow's is there already."""
    from google.protobuf import any_pb2, wrappers_pb2  # noqa: F401

    renaming = bytes([10, len(SHARED_FILE)]) + SHARED_FILE.encode()  # field 1, of which the last counts
    try:
        descriptor_pool.Default().AddSerializedFile(descriptors()[-1] + renaming)
    except TypeError:
        return False
    return True


def _load_pool() -> descriptor_pool.DescriptorPool:
    if stand_in.is_certain() and share():
        return descriptor_pool.Default()
    pool = descriptor_pool.DescriptorPool()
    for file in descriptors():
        pool.AddSerializedFile(file)
    return pool


POOL = _load_pool()
_classes: dict[str, Any] = {}


def __getattr__(name: str) -> Any:
    try:
        descriptor = POOL.FindMessageTypeByName(f"tensorflow.{name}")
    except KeyError:
        raise AttributeError(f"There is no message {name!r} in messages.proto") from None
    return globals().setdefault(name, message_class(descriptor, _classes))


def message_class(descriptor: Any, kept: dict[str, Any]) -> Any:
    """`kept` gets it, and the classes of its fields. Protobuf would let those be collected at any time."""
    if (cls := kept.get(descriptor.full_name)) is None:
        cls = kept[descriptor.full_name] = message_factory.GetMessageClass(descriptor)
        for field in descriptor.fields:
            if field.message_type:
                message_class(field.message_type, kept)
        for nested in descriptor.nested_types:
            setattr(cls, nested.name, message_class(nested, kept))
    return cls
