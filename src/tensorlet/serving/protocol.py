"""The protobuf classes of `serving.proto`, as attributes of this module: `protocol.PredictRequest`.

They have a descriptor pool of their own, so a process can also hold those of tensorflow-serving-api.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool

from tensorlet.formats import messages

_POOL = descriptor_pool.DescriptorPool()
_classes: dict[str, Any] = {}
for _file in [*messages.descriptors(), *messages.descriptors(str(Path(__file__).with_name("serving.binpb")))]:
    _POOL.AddSerializedFile(_file)


def __getattr__(name: str) -> Any:
    try:
        descriptor = _POOL.FindMessageTypeByName(f"tensorflow.serving.{name}")
    except KeyError:
        raise AttributeError(f"There is no message {name!r} in serving.proto") from None
    return globals().setdefault(name, messages.message_class(descriptor, _classes))
