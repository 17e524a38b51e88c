"""XLA's devices, through jaxlib's PJRT clients. Nothing else in Tensorlet compiles or runs on XLA."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from tensorlet.base import errors, settings
from tensorlet.base.locks import after_fork, planning
from tensorlet.compiler.stablehlo.text import tensor

Buffer: TypeAlias = Any
"""An array on a device: a `jax.Array`, with `shape`, `dtype` and `__dlpack__`. It never changes."""

_LIBRARY_OPS = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
"""What XLA may hand to YNNPACK. By default it hands over large reductions too, whose min and max lose NaN."""
_EXACT: dict[str, Any] = {"xla_allow_excess_precision": False}
_EXACT_ON: dict[str, dict[str, Any]] = {
    "CPU": {"xla_cpu_enable_fast_min_max": False, "xla_cpu_experimental_ynn_fusion_type": _LIBRARY_OPS},
    "CUDA": {"xla_gpu_enable_fast_min_max": False},
    "ROCM": {"xla_gpu_enable_fast_min_max": False},
}
_started_in: list[int] = []
"""The process that has XLA's threads."""
failures: dict[str, str] = {}
"""Why there are no devices of a kind."""


def require_jax() -> Any:
    try:
        import jax
    except ImportError as error:
        message = f"XLA needs Tensorlet's [xla] extra ({error}). Install it with: pip install 'jax>=0.10'"
        raise errors.UnimplementedError(None, None, message) from None
    return jax


def _refuse_after_fork() -> None:
    if _started_in and _started_in[0] != os.getpid():
        message = "XLA cannot run in a process that was forked after it started. Use the spawn or forkserver method"
        raise errors.FailedPreconditionError(None, None, message)


def _start() -> Any:
    jax = require_jax()
    if not _started_in:
        _started_in.append(os.getpid())
        after_fork(lambda: setattr(settings, "jit", False))  # the child's plans go back to generated code
    return jax


@contextmanager
def _as_op_errors() -> Iterator[None]:
    _refuse_after_fork()
    try:
        yield
    except RuntimeError as error:
        kind = errors.ResourceExhaustedError if "RESOURCE_EXHAUSTED" in str(error) else errors.InternalError
        raise kind(None, None, f"XLA: {str(error)[:2000]}") from None


class Constant:
    """A buffer that executables share. It keeps its source, whose address is its key."""

    def __init__(self, source: np.ndarray, buffer: Buffer) -> None:
        self.source, self.buffer = source, buffer


class XlaDevice:
    """One device of a PJRT client."""

    def __init__(self, handle: Any) -> None:
        self._jax = _start()
        self.handle = handle
        self.platform: str = handle.platform.upper()
        """As XlaCallModule names it: CPU, CUDA or ROCM."""
        if self.platform == "GPU":
            self.platform = "ROCM" if "rocm" in handle.client.platform_version.lower() else "CUDA"
        self._sharding = self._jax.sharding.make_single_device_sharding(handle)
        self._constants: WeakValueDictionary[Any, Constant] = WeakValueDictionary()
        self._copier = lru_cache(256)(self._new_copier)
        self._peak = 0
        self.uploaded = self.fetched = 0
        """The bytes that have come from the host, and gone to it."""

    def put(self, array: np.ndarray, borrow: bool = False) -> Buffer:
        """Keeps the dtype, 64-bit or not. A borrowed array may be used in place, and must not change meanwhile."""
        array = np.asarray(array, order="C") if borrow or self.platform != "CPU" else np.array(array, order="C")
        self.uploaded += array.nbytes
        buffer = self.take(array)
        if not borrow:
            self.wait([buffer])
        return buffer

    def fetch(self, buffer: Buffer) -> np.ndarray:
        """Waits for the buffer, and gives a copy that is the caller's own."""
        return self.view(buffer).copy()

    def view(self, buffer: Buffer) -> np.ndarray:
        """Waits for the buffer, and gives its elements on the host, read-only."""
        with _as_op_errors():
            array = np.asarray(buffer)
        self.fetched += array.nbytes
        return array

    def take(self, buffer: np.ndarray | Buffer) -> Buffer:
        """Starts to bring here an array, or a buffer on another device of the same client."""
        from jaxlib import xla_client

        form = self._jax.core.ShapedArray(buffer.shape, buffer.dtype)
        with _as_op_errors():
            return xla_client.batched_device_put(form, self._sharding, [buffer], [self.handle], enable_x64=True)

    def copy(self, buffer: Buffer) -> Buffer:
        """A buffer of its own. No executable is given its arguments to keep, so one that returns them copies them."""
        return self._copier(tensor(buffer.shape, buffer.dtype)).launch([buffer])[0]

    def _new_copier(self, kind: str) -> LoadedModule:
        return self.compile(f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}")

    def stream(self) -> int | None:
        """The stream on which a DLPack producer is to make its data ready, if the platform has streams."""
        with suppress(RuntimeError):
            return self.handle.get_stream_for_external_ready_events()
        return None

    def adopt(self, capsule: Any, stream: int | None) -> Buffer:
        """The memory of a DLPack capsule. It is copied only if it is not aligned as XLA needs."""
        from jaxlib import _jax

        with _as_op_errors(), self._jax.enable_x64(True):
            return _jax.dlpack_managed_tensor_to_buffer(capsule, self.handle, stream)

    def _live(self) -> list[Buffer]:
        return [x for x in self.handle.client.live_arrays() if not x.is_deleted() and x.devices() == {self.handle}]

    def wait(self, buffers: Sequence[Buffer] | None = None) -> None:
        """Returns when the buffers, by default all that are in use, have been computed."""
        with _as_op_errors():
            for buffer in self._live() if buffers is None else buffers:
                buffer.block_until_ready()

    def memory(self) -> dict[str, int]:
        """The bytes in use now and at most. The CPU client keeps no count, so its peak is the most yet reported."""
        if (counts := self.handle.memory_stats()) is not None:
            return {"current": counts["bytes_in_use"], "peak": counts["peak_bytes_in_use"]}
        current = sum({x.unsafe_buffer_pointer(): x.nbytes for x in self._live()}.values())
        self._peak = max(self._peak, current)
        return {"current": current, "peak": self._peak}

    def constant(self, array: np.ndarray) -> Constant:
        """The array, which must never change, on the device: once, however many executables hold it."""
        key = array.ctypes.data, array.shape, array.strides, array.dtype
        return self._constants.get(key) or self._constants.setdefault(key, Constant(array, self.put(array, True)))

    def compile(self, module: str | bytes, constants: Sequence[np.ndarray] = (), exact: bool = True) -> LoadedModule:
        """`constants` are the last arguments of `main`. Unless `exact`, XLA has JAX's own settings."""
        from jaxlib import xla_client

        options = xla_client.CompileOptions()
        options.device_assignment = xla_client.DeviceAssignment.create(np.array([[self.handle.id]]))
        if exact:
            options.env_option_overrides = [*_EXACT.items(), *_EXACT_ON.get(self.platform, {}).items()]
        with _as_op_errors():
            loaded = self.handle.client.compile_and_load(module, [self.handle], options)
        return LoadedModule(self, loaded, [self.constant(array) for array in constants])


class LoadedModule:
    def __init__(self, device: XlaDevice, loaded: Any, constants: Sequence[Constant]) -> None:
        self.device, self._loaded, self._constants = device, loaded, constants
        self._trailing = [constant.buffer for constant in constants]

    def launch(self, arguments: Sequence[np.ndarray | Buffer]) -> list[Buffer]:
        """Leaves the results on the device, where they may not be ready yet. Arrays are borrowed until they are."""
        buffers = [self.device.put(x, True) if isinstance(x, np.ndarray) else x for x in arguments]
        with _as_op_errors():
            results = self._loaded.execute_sharded([*buffers, *self._trailing])
            return [buffer for (buffer,) in results.disassemble_into_single_device_arrays()]

    def __call__(self, arguments: Sequence[np.ndarray | Buffer]) -> list[np.ndarray]:
        return [self.device.fetch(buffer) for buffer in self.launch(arguments)]


@cache
def _devices(kind: str, stand_ins: int) -> tuple[XlaDevice, ...]:
    jax = _start()
    if kind == "cpu":  # a client of our own, since asking JAX for one would also start the GPUs and fix JAX's settings
        from jaxlib import xla_client

        client: Any = xla_client.make_cpu_client(asynchronous=bool(stand_ins), num_devices=stand_ins or None)
        return tuple(map(XlaDevice, client.local_devices()))
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes three quarters of each GPU
    try:
        return tuple(map(XlaDevice, jax.local_devices(backend=kind)))
    except RuntimeError as error:
        failures[kind] = str(error)
        return ()


def devices(kind: str, stand_ins: int = 0) -> Sequence[XlaDevice]:
    """The devices of kind "cpu" or "gpu". There are GPUs only if JAX's plugin for them is installed.

    `stand_ins` asks for that many CPU devices of a client that, like a GPU's, returns before its work is done.
    """
    with planning:
        _refuse_after_fork()
        return _devices(kind, stand_ins)


def device() -> XlaDevice:
    """XLA's CPU device."""
    return devices("cpu")[0]
