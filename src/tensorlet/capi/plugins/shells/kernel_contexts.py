"""What a kernel calls while it computes: its inputs, outputs, temporaries and surroundings."""

from __future__ import annotations

from typing import Any

from tensorlet.base import errors
from tensorlet.capi import handles, values
from tensorlet.capi.binding import shell
from tensorlet.capi.bridge import Pointer, ffi, invalid, lib
from tensorlet.capi.plugins.calls import Done, KernelCall
from tensorlet.capi.plugins.stream_executor import Held
from tensorlet.core import dtypes
from tensorlet.core.device_names import LOCAL_CPU, LOCAL_TASK
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Variable
from tensorlet.formats import messages, tensor_proto
from tensorlet.graph import versions
from tensorlet.graph.exporting import Exporter, spelled

CONTAINER = "localhost"

# Inputs


@shell
def TF_NumInputs(call: KernelCall) -> int:
    return len(call.inputs)


@shell
def TF_GetInput(call: KernelCall, index: int, result: Pointer) -> None:
    values.fill(result, 1, [call.input(index).share()])


def _input_range(call: KernelCall, name: str) -> range:
    start = 0
    for arg, count in zip(call.site.facts.inputs, call.site.facts.input_counts(call.site.attrs)):
        stop = start + (1 if count is None else count)
        if arg.name == name:
            return range(start, stop)
        start = stop
    raise invalid(f"Unknown input name: {name}")


@shell
def TF_InputRange(call: KernelCall, name: str, args: Pointer) -> None:
    try:
        found = _input_range(call, name)
        args.start, args.stop = found.start, found.stop
        lib.TF_SetStatus(args.status, errors.OK, b"")
    except errors.OpError as error:
        args.start = args.stop = -1
        values.set_status(args.status, error, "TF_InputRange")


@shell
def TF_GetInputByName(call: KernelCall, name: str, result: Pointer) -> None:
    if len(found := _input_range(call, name)) != 1:
        raise invalid(f"The input {name!r} is a list of {len(found)} tensors")
    TF_GetInput(call, found[0], result)


@shell
def TF_InputDatatype(call: KernelCall, index: int) -> int:
    port = call.input_port(index)
    return port.dtype.as_datatype_enum + 100 * port.arg.is_ref


@shell
def TF_IsRefInput(call: KernelCall, index: int) -> bool:
    return call.input_port(index).arg.is_ref


@shell
def TF_IsHostMemoryInput(call: KernelCall, index: int) -> bool:
    return call.input_port(index).on_host


@shell
def TF_GetOpKernelRequestedInput(call: KernelCall, index: int) -> Any:
    port, node = call.input_port(index), call.context.node
    return call.instance.view(port.arg.name if node is None else spelled(node.inputs[index]))


@shell
def TF_GetSerializedResourceHandleProto(call: KernelCall, index: int, buffer: Pointer) -> None:
    if call.input_port(index).dtype is not dtypes.resource:
        raise invalid(f"Input {index} is not a resource")
    resource = call.inputs[index]
    proto = messages.ResourceHandleProto(device=LOCAL_CPU, container=CONTAINER, name=getattr(resource, "name", ""))
    if isinstance(resource, Variable):
        tensor_proto.write_shape(
            resource.shape, proto.dtypes_and_shapes.add(dtype=resource.dtype.as_datatype_enum).shape
        )
    values.write_buffer(buffer, proto)


# Outputs and temporaries


@shell
def TF_NumOutputs(call: KernelCall) -> int:
    return len(call.outputs)


@shell
def TF_ExpectedOutputDataType(call: KernelCall, index: int) -> int:
    port = call.output_port(index)
    return port.dtype.as_datatype_enum + 100 * port.arg.is_ref


@shell
def TF_IsHostMemoryOutput(call: KernelCall, index: int) -> bool:
    return call.output_port(index).on_host


@shell
def TF_SetOutput(call: KernelCall, index: int, tensor: Pointer) -> None:
    call.set_output(index, Held(lib.tl_share_tensor(tensor)))


@shell
def TF_GetMutableOutput(call: KernelCall, index: int) -> Pointer:
    call.output_port(index)
    if isinstance(output := call.outputs[index], Variable):
        output = call.open_variable(output)
    if not isinstance(output, Held):
        raise errors.FailedPreconditionError(None, None, f"Output {index} has not been set")
    return output.share()


@shell
def TF_AllocateOutput(call: KernelCall, index: int, dtype: int, dims: Pointer, rank: int, length: int) -> Pointer:
    """As in TensorFlow, the op decides the type, and the shape the length."""
    port = call.output_port(index)
    return call.set_output(index, call.allocate(port.dtype, values.items(dims, rank), port.on_host)).share()


@shell
def TF_ForwardInputOrAllocateOutput(
    call: KernelCall, candidates: Pointer, count: int, index: int, dims: Pointer, rank: int, forwarded: Pointer
) -> Pointer:
    """Always allocates, since a kernel's inputs may have other readers."""
    if forwarded:
        forwarded[0] = -1
    return TF_AllocateOutput(call, index, 0, dims, rank, 0)


@shell
def TF_AllocateTemp(call: KernelCall, dtype: DType, dims: Pointer, rank: int, attributes: Pointer | None) -> Pointer:
    if attributes is not None and not attributes.struct_size:
        raise invalid("The struct_size of TF_AllocatorAttributes must be set")
    return call.allocate(dtype, values.items(dims, rank), attributes is not None and attributes.on_host).share()


# Ending


@shell
def TF_OpKernelContext_Failure(call: KernelCall, status: Pointer) -> None:
    call.defer(values.error_in(status))


@shell
def TF_RunAsyncOpKernelDoneCallback(done: Done) -> None:
    handles.release(done)
    done.call.postpone(-1)


@shell
def TF_IncNumDeferredOps(call: KernelCall) -> None:
    call.postpone(1)


@shell
def TF_DecNumDeferredOps(call: KernelCall) -> None:
    call.postpone(-1)


# Surroundings


@shell
def TF_GetStream(call: KernelCall) -> Pointer:
    if call.device is None:
        raise errors.FailedPreconditionError(None, None, "A kernel on the CPU has no stream")
    return call.device.stream


@shell
def TF_GetDevice(call: KernelCall) -> Pointer:
    """Opaque, and the same for all the kernels of a device."""
    return ffi.cast("void*", id(call.device))


@shell
def TF_GetDeviceId(call: KernelCall) -> int:
    return call.device.index if call.device else 0


@shell
def TF_GetDeviceName(call: KernelCall) -> Any:
    return call.instance.view(f"{LOCAL_TASK}/device:{call.site.kernel.device_type}:{TF_GetDeviceId(call)}")


@shell
def TF_GetOpKernelName(call: KernelCall) -> Any:
    return call.instance.view(call.instance.name)


@shell
def TF_GetResourceMgrDefaultContainerName(call: KernelCall) -> Any:
    return call.instance.view(CONTAINER)


@shell
@shell(name="TF_StepId")
def TF_GetStepId(call: KernelCall) -> int:
    return call.step


@shell
@shell(name="TF_GetIterId")
def TF_GetFrameId(call: KernelCall) -> int:
    """Loops here have no frames."""
    return 0


@shell
def TF_GetGraphDefVersion(call: KernelCall) -> int:
    return versions.CURRENT


@shell
def TF_GetSerializedConfigProto(call: KernelCall, buffer: Pointer) -> None:
    values.write_buffer(buffer, call.context.environment.config or b"")


@shell
def TF_GetSerializedFunctionDefLibrary(call: KernelCall, buffer: Pointer) -> None:
    """The functions that the kernel's attrs name, and those that they call."""
    call.instance.attrs(exporter := Exporter())
    values.write_buffer(buffer, messages.FunctionDefLibrary(function=exporter.called()))


@shell
def TF_GetRendezvous(call: KernelCall) -> Any:
    from tensorlet.capi.plugins.rendezvous import Mailbox

    return call.context.environment.plugins.get("rendezvous", Mailbox).thunk()
