"""The checkpoint reader, and tensors from TensorProtos."""

from __future__ import annotations

from tensorlet.capi import tensors, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, invalid
from tensorlet.core.dtypes import DType
from tensorlet.formats import messages, tensor_proto
from tensorlet.formats.checkpoints import open_checkpoint


class ReaderHandle:
    def __init__(self, filename: str) -> None:
        self.checkpoint = open_checkpoint(filename)
        self.names = sorted(self.checkpoint.names(), key=values.as_data)


deleters("TF_DeleteCheckpointReader")
forward("TF_NewCheckpointReader", ReaderHandle)


@shell(fails=0)
def TF_CheckpointReaderHasTensor(reader: ReaderHandle, name: str) -> bool:
    return name in reader.checkpoint.names()


@shell
def TF_CheckpointReaderSize(reader: ReaderHandle) -> int:
    return len(reader.names)


@shell
def TF_CheckpointReaderGetVariable(reader: ReaderHandle, index: int) -> str:
    return values.at(reader.names, index, "variables")


@shell
def TF_CheckpointReaderGetVariableDataType(reader: ReaderHandle, name: str) -> DType:
    return reader.checkpoint.describe(name).dtype


@shell
def TF_CheckpointReaderGetVariableNumDims(reader: ReaderHandle, name: str) -> int:
    return len(reader.checkpoint.describe(name).shape)


@shell
def TF_CheckpointReaderGetVariableShape(reader: ReaderHandle, name: str, dims: Pointer, num_dims: int) -> None:
    shape = reader.checkpoint.describe(name).shape
    if num_dims != len(shape):
        raise invalid(f"Expected rank is {num_dims} but actual rank is {len(shape)}")
    values.fill(dims, num_dims, shape)


@shell
def TF_CheckpointReaderGetTensor(reader: ReaderHandle, name: str) -> Pointer:
    return tensors.new(reader.checkpoint.read(name), reader.checkpoint.describe(name).dtype)


@shell
def TF_TensorFromProto(buffer: Pointer, to: Pointer) -> None:
    proto = values.read_buffer(buffer, messages.TensorProto)
    tensors.assign(to, tensor_proto.to_array(proto), tensor_proto.read_dtype(proto.dtype))
