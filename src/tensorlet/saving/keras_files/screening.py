"""Keeps an untrusted Keras file from running code or using other files.

Keras's own safe mode is on too, but tf-keras has none for HDF5, and imports any module that a file names.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterator
from typing import Any

from tensorlet.base import PACKAGE, errors
from tensorlet.saving.keras_files.contents import Contents
from tensorlet.saving.keras_files.exporting import dicts_in

_KERAS_MODULE = re.compile(r"builtins|__main__|(tf_)?keras(\.\w+)*")
_SPEC_MODULE = re.compile(r"tensorflow\.python(\.\w+)+|tensorlet\.(core|objects)\.\w+")
_LAYERS_WITH_FILES = {"TFSMLayer": "loads another model from a path", "TorchModuleWrapper": "holds a pickle"}
_COMPUTING = "__operators__ bitwise debugging dtypes image linalg math nn ragged random sets signal sparse strings"
_TENSORFLOW_NAME = re.compile(
    r"(compat\.v[12]\.)?(?!load)"
    rf"(({'|'.join(_COMPUTING.split())}|nn\.experimental|experimental\.numpy|raw_ops)\.|io\.(?=de|en|pars|ser))?"
    r"[A-Za-z]\w*"
)
"""The functions of `tf` that a layer may be."""

_MACHINE = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")
_CHANGING = ("chmod", "chown", "link", "mkdir", "remove", "rename", "rmdir", "symlink", "truncate", "utime")
_FORBIDDEN = ("socket.", "subprocess.", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "os.system", "os.startfile")


def refusal(name: str, reason: str) -> errors.OpError:
    advice = "If you trust the file, load it with safe_mode=False."
    return errors.PermissionDeniedError(None, None, f"{name} is refused, because {reason}. {advice}")


def screen(contents: Contents, functions: Collection[str] | None = None) -> None:
    """`functions` are the names of those that a layer may use, which are known once Keras is imported."""
    for other in contents.other_files:
        raise refusal(contents.name, f"it takes data from another file, {other[:200]!r}")
    # Keras leaves out the outermost model's losses, metrics and optimizer.
    for part in dicts_in(contents.config | {"compile_config": None}):
        for reason in _dangers(part, functions):
            raise refusal(contents.name, reason)


def _dangers(part: dict[str, Any], functions: Collection[str] | None) -> Iterator[str]:
    kind, module, config = str(part.get("class_name")), part.get("module"), part.get("config")
    inner = config if isinstance(config, dict) else {}
    layer = f"its {kind[:80]} layer {str(inner.get('name', ''))[:80]!r}"
    if any(map(_is_bytecode, inner.items())):
        yield f"{layer} holds Python bytecode, which could do anything"
    if kind == "__lambda__" or any(map(_is_bytecode, part.items())):
        yield "it holds Python bytecode, which could do anything"
    if kind in _LAYERS_WITH_FILES:
        yield f"{layer} {_LAYERS_WITH_FILES[kind]}"
    if isinstance(vocabulary := part.get("vocabulary"), str):
        yield f"it takes a vocabulary from another file, {vocabulary[:200]!r}"
    if "class_name" not in part:
        return
    names = [part.get("spec_name") if kind == "__typespec__" else config if kind == "function" else kind]
    names += [name for name in [part.get("registered_name")] if name not in (None, "function")]
    is_spec = kind == "__typespec__" and _SPEC_MODULE.fullmatch(str(module))
    if module and not (is_spec or _KERAS_MODULE.fullmatch(str(module))):
        yield f"it would import the module {str(module)[:200]!r}"
    for name in map(str, names):
        is_class = kind != "function" and (not module or re.fullmatch(r"[A-Z]\w*", name))
        if not (is_class or functions is None or name in functions or ">" in name):  # Registered names have ">".
            yield f"it would call {name[:200]!r}, which is not one of Keras's activations, losses, metrics or ops"
    for key in ("cls_symbol", "function") if kind in ("TFOpLambda", "SlicingOpLambda", "ClassMethod") else ():
        if key in inner and not _TENSORFLOW_NAME.fullmatch(str(inner[key])):
            yield f"{layer} would call tf.{str(inner[key])[:200]}"
    if any(str(inner.get(key)).startswith("_") for key in ("attr_name", "method_name")):
        yield f"{layer} would use a private attribute"


def _is_bytecode(setting: tuple[str, Any]) -> bool:
    """Keras 2 says so beside the function, as in `"function_type": "lambda"`. Keras 3 has two other forms."""
    key, value = setting
    if isinstance(value, dict):
        return value.get("class_name") == "__lambda__"
    return (key.endswith("_type") and value == "lambda") or (key == "function" and isinstance(value, list))


class Confinement:
    """From now on, this process starts no program, uses no network, and leaves other files than Python's alone.

    It is a second line, for ops that take paths, and for whatever the screen has missed.
    """

    def __init__(self, *folders: str) -> None:
        self.breach: str | None = None
        """Kept, because Keras rewords the errors that pass through it."""
        self._own = [os.path.realpath(folder) for folder in (*folders, os.devnull)]
        packages = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
        self._system = [os.path.realpath(folder) for folder in (*_MACHINE, PACKAGE, *packages)]
        sys.dont_write_bytecode = True
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event.startswith(_FORBIDDEN):
            self._refuse(f"it would start a program or use the network ({event})")
        if event == "open" or event.removeprefix("os.") in _CHANGING:
            only_reads = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
            count = 2 if event in ("os.link", "os.rename") else 1
            for path in arguments[1:2] if event == "os.symlink" else arguments[:count]:
                if not (isinstance(path, int) or self._allows(os.fsdecode(path), only_reads)):
                    self._refuse(f"it would use the file {os.fsdecode(path)[:200]!r}")

    def _allows(self, path: str, only_reads: bool) -> bool:
        real = os.path.join(os.path.realpath(path), "")
        if any(real.startswith(os.path.join(root, "")) for root in self._own + self._system * only_reads):
            return True
        return only_reads and _is_python_reading_code()

    def _refuse(self, reason: str) -> None:
        self.breach = self.breach or reason
        raise PermissionError(reason)


def _is_python_reading_code() -> bool:
    """Whether a module is being imported, or its source is being read for a traceback or for AutoGraph."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") not in ("importlib._bootstrap", "linecache"):
        frame = frame.f_back
    return frame is not None
