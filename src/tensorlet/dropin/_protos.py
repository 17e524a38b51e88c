"""Lets generated protobuf code, such as TensorFlow Serving's, depend on TensorFlow's `.proto` files.

Such code imports a `_pb2` module, and then expects the default pool to hold a file of the same name.
"""

from __future__ import annotations

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
from google.protobuf.message_factory import GetMessageClass

from tensorlet.formats import messages


def _named_tensor(file: FileDescriptorProto) -> None:
    fields = file.message_type.add(name="NamedTensorProto").field
    fields.add(name="name", number=1, label="LABEL_OPTIONAL", type="TYPE_STRING")
    fields.add(
        name="tensor", number=2, label="LABEL_OPTIONAL", type="TYPE_MESSAGE", type_name=".tensorflow.TensorProto"
    )


_OWN_CONTENT = {"named_tensor_pb2": _named_tensor}
"""What Tensorlet has no use for itself, and so is not in `messages.proto`."""
_ENUMS = {"types_pb2": "tensorflow.DataType", "error_codes_pb2": "tensorflow.error.Code"}


def declare(module: str) -> dict[str, object]:
    """Adds the file of a `_pb2` module to the default pool, and gives the names that it brings."""
    if not messages.share():
        return {}
    path = module.removesuffix("_pb2").replace(".", "/") + ".proto"
    file = FileDescriptorProto(name=path, package="tensorflow", syntax="proto3")
    file.dependency.append(messages.SHARED_FILE)
    file.public_dependency.append(0)
    if fill := _OWN_CONTENT.get(module.rpartition(".")[2]):
        fill(file)
    pool = descriptor_pool.Default()
    pool.AddSerializedFile(file.SerializeToString())
    added = pool.FindFileByName(path)
    enums = [messages.POOL.FindEnumTypeByName(name) for stem, name in _ENUMS.items() if module.endswith(f".{stem}")]
    return {
        "DESCRIPTOR": added,
        **{name: GetMessageClass(message) for name, message in added.message_types_by_name.items()},
        **{enum.name: EnumTypeWrapper(enum) for enum in enums},
        **{value.name: value.number for enum in enums for value in enum.values},
    }
