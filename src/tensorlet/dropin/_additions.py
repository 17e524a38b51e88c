"""Names that only the stand-in has: questions about TensorFlow's build, and switches with nothing to switch."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import tensorlet
from tensorlet.base import settings, stand_in

_VERSION = stand_in.version()
_GIT_VERSION = f"tensorlet-{tensorlet.__version__}"


def _no_effect(*args: Any, **kwargs: Any) -> None:
    """Tensorlet has nothing that this would change."""


def _no() -> bool:
    return False


def _leave_undecorated(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda decorated: decorated


def _config(name: str) -> Callable[..., Any]:
    """An older name of something in `tf.config`."""
    return lambda *args, **kwargs: getattr(tensorlet.config, name)(*args, **kwargs)


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    return bool(gpu_device_name())


def gpu_device_name() -> str:
    return next((device.name for device in tensorlet.config.list_logical_devices("GPU")), "")


def exists(path: Any) -> bool:
    """A model's main files count inside a local archive too. tensorflow_hub asks for them before it loads a path."""
    archive, name = os.path.split(path) if isinstance(path, str | bytes) else ("", "")
    if os.fsdecode(name) in ("saved_model.pb", "tfhub_module.pb") and os.path.isfile(archive):
        from tensorlet.filesystem.archives import holds
        from tensorlet.saving.packed import is_packed

        return is_packed(os.fsdecode(archive)) and holds(os.fsdecode(archive), os.fsdecode(name))
    return tensorlet.io.gfile.exists(path)


class Determinism:
    """Tensorlet's ops always are deterministic, so the switch matters only to parallel maps."""

    @classmethod
    def enable(cls) -> None:
        settings.deterministic = True

    @classmethod
    def disable(cls) -> None:
        settings.deterministic = False

    @classmethod
    def is_enabled(cls) -> bool:
        return settings.deterministic


def get_build_info() -> dict[str, bool]:
    return {"is_cuda_build": is_gpu_available(), "is_rocm_build": False, "is_tensorrt_build": False}


def set_log_device_placement(enabled: bool) -> None:
    if enabled:
        tensorlet.get_logger().warning("Tensorlet does not log where ops run. `tensorlet explain MODEL` shows it.")


ADDITIONS: dict[str, dict[str, Any]] = {
    "": {"__version__": _VERSION, "__git_version__": _GIT_VERSION, "VERSION": _VERSION},
    "autograph": {"set_verbosity": _no_effect},
    "config": {
        "experimental_functions_run_eagerly": _config("functions_run_eagerly"),
        "experimental_run_functions_eagerly": _config("run_functions_eagerly"),
    },
    "config.experimental": {
        "VirtualDeviceConfiguration": _config("LogicalDeviceConfiguration"),
        "enable_op_determinism": Determinism.enable,
        "enable_tensor_float_32_execution": _no_effect,
        "get_virtual_device_configuration": _config("get_logical_device_configuration"),
        "set_virtual_device_configuration": _config("set_logical_device_configuration"),
        "tensor_float_32_execution_enabled": _no,
    },
    "config.optimizer": {"get_experimental_options": dict, "set_experimental_options": _no_effect},
    "debugging": {
        "disable_traceback_filtering": _no_effect,
        "enable_traceback_filtering": _no_effect,
        "get_log_device_placement": _no,
        "is_traceback_filtering_enabled": _no,
        "set_log_device_placement": set_log_device_placement,
    },
    "keras.backend": {"clear_session": _no_effect},
    "keras.saving": {"register_keras_serializable": _leave_undecorated},
    "keras.utils": {"register_keras_serializable": _leave_undecorated},
    "io.gfile": {"exists": exists},
    "python.pywrap_tensorflow": {"PyRecordReader_New": None},  # TensorBoard would use a placeholder
    "sysconfig": {"get_build_info": get_build_info},
    "test": {
        "gpu_device_name": gpu_device_name,
        "is_built_with_cuda": is_gpu_available,
        "is_built_with_gpu_support": is_gpu_available,
        "is_built_with_rocm": _no,
        "is_gpu_available": is_gpu_available,
    },
    "version": {"GIT_VERSION": _GIT_VERSION, "VERSION": _VERSION},
}
"""By module. They are under `compat.v1` as well."""
