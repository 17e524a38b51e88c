"""The protobuf classes of `messages.proto`, as attributes of this module: `messages.GraphDef`, `messages.Example`.

They live in a private descriptor pool, so they can share a process with TensorFlow's classes of the same names, and
they need no generated code, which would tie the package to one protobuf release.
"""

from __future__ import annotations

import os
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from tensorlet.formats.varints import read_varint

__all__ = ["POOL", "DecodeError"]


def _load_pool() -> descriptor_pool.DescriptorPool:
    with open(os.path.join(os.path.dirname(__file__), "messages.binpb"), "rb") as file:
        data = file.read()
    pool, position = descriptor_pool.DescriptorPool(), 0
    while position < len(data):  # a descriptor set is, for each file, a one-byte tag, a length and the content
        length, start = read_varint(data, position + 1)
        position = start + length
        pool.AddSerializedFile(data[start:position])
    return pool


POOL = _load_pool()


def __getattr__(name: str) -> Any:
    try:
        descriptor = POOL.FindMessageTypeByName(f"tensorflow.{name}")
    except KeyError:
        raise AttributeError(f"There is no message {name!r} in messages.proto") from None
    return globals().setdefault(name, _message_class(descriptor))


def _message_class(descriptor: Any) -> Any:
    cls = message_factory.GetMessageClass(descriptor)
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _message_class(nested))
    return cls
