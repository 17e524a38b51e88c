"""Shells: the API functions that are written in Python.

A shell is a function in any module of `shells/`, with the C function's name and parameters but without its status:

    @shell
    def TF_CheckpointReaderGetVariableDataType(reader: Reader, name: str) -> DType:
        return reader.checkpoint.describe(name).dtype

Its module is imported when the function is first called, and neither adding nor changing it needs a rebuild. One
that would only pass its arguments on is a `forward`. The C types, with the letters that `declarations` gives them, and
the annotations decide what is converted:

    parameter
    h  opaque pointer   its object (see `handles`). NULL is INVALID_ARGUMENT unless the annotation has `| None`
    t, o  tensor handles, ops: the `Tensor` or `OpBuilder`, or if annotated `Pointer` the pointer, checked. An op keeps
                        the changes that are made to its builder only in a shell named TFE_OpSet* or TFE_OpAdd*
    c  const char*      annotated `str` or `bytes` (either with `| None`): that. Otherwise the pointer
    d  TF_DataType      annotated `DType`: that. Otherwise the number
    b, r  TF_Buffer*, TF_Tensor*, struct pointers: the pointer, checked for NULL unless annotated `| None` (then None)
    s  TF_Status*       cleared before the call. A shell that lists it gets it as it is, uncleared
    p, x, i, u  arrays, structs (valid only during the call) and numbers: as cffi gives them, or annotated `bool`
    A starred parameter takes the rest, so one shell can be registered under several names

    result (None is NULL, and a cffi value is passed on as it is)
    h  opaque pointer   any object, which C then owns, until a shell calls `handles.release`. Or `handles.lend(...)`
    t, o                a `Tensor` or `OpBuilder`, for which C gets a new struct
    c  const char*      text, which lasts as long as the first parameter's handle, or for ever without one
    b  TF_Buffer*       bytes or a message
    d  TF_DataType      a DType or a number
    x  struct           a tuple or dict of its fields

An exception sets the status (see `values.set_status`), and the result is then -1 for a signed integer and zero or NULL
otherwise, unless `@shell(fails=...)` gives another. Without a status the error goes to the `defer(error)` method of
the first parameter if it has one, and otherwise to standard error. Deleting NULL returns before Python is reached.
A function that native/ defines may have a shell too, for the calls that it cannot make itself.
`values` and `tensors` convert the rest. TENSORLET_TRACEBACK=1 prints every exception's traceback.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from tensorlet.base import errors, listening
from tensorlet.capi import handles, values
from tensorlet.capi.bridge import ffi, invalid, lib

SHELLS: dict[str, tuple[Callable[..., Any], Any]] = {}
"""Each function that has been imported, and its result on failure."""
REASONS: dict[str, str] = {}
"""Why each function that is left out on purpose is."""

_UNBOUND, _CLEARS_STATUS, _TAKES_STATUS = range(3)  # as in native/startup.c
_CONVERTERS = {"t": "tensorlet.capi.tensor_handles", "o": "tensorlet.capi.shells.eager.journals"}
_HAS_STARRED = 0x04  # inspect.CO_VARARGS

listening.listeners.append(lambda text: lib.tl_tell_listeners(values.as_data(text)))


def shell(function: Any = None, *, name: str | None = None, fails: Any = None) -> Any:
    """Registers a shell, under its own name or `name`."""
    if function is None:
        return lambda function: shell(function, name=name, fails=fails)
    name = name or function.__name__
    if not hasattr(lib, "py_" + name) or name in SHELLS:
        raise ValueError(f"{name} already has a shell, is written in C, or is in no header")
    SHELLS[name] = function, fails
    return function


def forward(name: str, target: Callable[..., Any]) -> None:
    """Registers a function, method or class that takes just what a shell would, and is annotated as one."""
    shell(target, name=name)


def deleters(*names: str) -> None:
    """Registers functions that only give back a handle."""
    for name in names:
        shell(lambda value: handles.release(value), name=name)


def unimplemented(name: str, reason: str) -> None:
    """Registers a function that cannot mean anything here. `reason` is a sentence for the status and the manual."""

    def refuse() -> None:
        raise errors.UnimplementedError(None, None, f"{name} is not implemented. {reason}")

    shell(refuse, name=name)
    REASONS[name] = reason


@cache
def _sections() -> dict[str, str]:
    """The source of each module in a folder named `shells`."""
    root = Path(__file__).parent
    paths = sorted(root.glob("**/shells/**/[!_]*.py"))
    return {
        ".".join([__package__, *path.relative_to(root).with_suffix("").parts]): path.read_text("utf-8")
        for path in paths
    }


def import_shells(name: str | None = None) -> None:
    """Imports sections until `name` has a shell, beginning with those whose source defines it. None imports all."""
    stem = re.sub(r"List$|(?<=^TFE_Monitoring).*", "", name or "")  # which a section may build the name from
    defines = re.compile(rf'def {name}\(|"{name}"|"{stem}"')
    for section, _ in sorted(_sections().items(), key=lambda item: not defines.search(item[1])):
        if name in SHELLS:
            return
        import_module(section)


def bind(name: str, description: str) -> int:
    """Connects an export to its shell. The library calls this once for each, with its kinds and its result's type."""
    if name not in SHELLS:
        import_shells(name)
    if name not in SHELLS:
        return _UNBOUND
    function, fails = SHELLS[name]
    kinds, result_type = description.split(" ", 1)
    if fails is None:
        fails = {"v": None, "i": -1, "u": 0, "d": 0, "x": ()}.get(kinds[0], ffi.NULL)
    if kinds[0] == "x":
        fails = _struct(fails, result_type)
    source, takes_status = _wrapper(name, function, kinds)
    scope = {**_HELPERS, "function": function, "fails": fails, "result_type": result_type}
    scope |= {kind: import_module(module) for kind, module in _CONVERTERS.items() if kind in kinds}
    exec(compile(source, f"<{name}>", "exec"), scope)
    ffi.def_extern("py_" + name, onerror=_spoil)(scope["wrapper"])
    return _TAKES_STATUS if takes_status else _CLEARS_STATUS


def _wrapper(name: str, function: Any, kinds: str) -> tuple[str, bool]:
    """The source of a function that converts one shell's arguments with no loop, and whether it passes the status."""
    first = int(isinstance(function, type))  # A class is not given its `self`.
    body = function.__init__ if first else function
    code, result, parameters = body.__code__, kinds[0], kinds[1:]
    required = code.co_varnames[first : code.co_argcount - len(body.__defaults__ or ())]
    names = ["handle" if label == "self" else label for label in required]
    if code.co_flags & _HAS_STARRED:
        starred = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
        names += [starred] * (len(parameters.replace("s", "")) - len(names))
    takes_status = "s" in parameters and len(names) == len(parameters)
    passed = [] if name in REASONS else [i for i, kind in enumerate(parameters) if takes_status or kind != "s"]
    if len(names) != len(passed):
        raise TypeError(f"The shell of {name} takes {len(names)} parameters, and should take {len(passed)}")
    arguments = [
        _argument(parameters[i], f"a{i}", f"{name}: {label}", body.__annotations__.get(label, ""))
        for i, label in zip(passed, names)
    ]
    status = f"a{parameters.index('s')}" if "s" in parameters else "0"
    owner = {"h": "LIVE.get(a0)", "o": "o.owner(a0)"}.get(parameters[:1], "None")
    return (
        f"def wrapper({', '.join(f'a{i}' for i in range(len(parameters)))}):\n"
        "    try:\n"
        f"        r = function({', '.join(arguments)})\n"
        f"        return {_RESULTS.get(result, 'NULL if r is None else r').format(owner=owner)}\n"
        "    except BaseException as error:\n"
        f"        fail({name!r}, error, {status}, {owner})\n"
        "        return fails\n"
    ), takes_status


def _argument(kind: str, variable: str, label: str, annotation: Any) -> str:
    spelled = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", str(annotation))
    wanted = spelled.removesuffix(" | None")
    absent = "None" if wanted != spelled else f"missing({label!r}, 0)"
    if kind == "h":
        return f"LIVE[{variable}] if {variable} in LIVE else missing({label!r}, 1) if {variable} else {absent}"
    if kind in "to":
        changes = kind == "o" and variable == "a0" and label.startswith(("TFE_OpSet", "TFE_OpAdd"))
        found = f"{kind}.{'checked' if wanted == 'Pointer' else 'for_changing' if changes else 'get'}"
        return f"{found}({variable}, {label!r}) if {variable} else {absent}"
    if kind == "c" and wanted in ("str", "bytes"):
        return f"{'string' if wanted == 'str' else 'ffi.string'}({variable}) if {variable} else {absent}"
    if kind in "br":
        return f"{variable} or {absent}"
    if kind == "s":
        return f"ffi.cast('TF_Status*', {variable})"
    if kind == "d" and wanted == "DType":
        return f"as_dtype({variable})"
    return f"bool({variable})" if wanted == "bool" else variable


_RESULTS = {
    "v": "None",
    "h": "NULL if r is None else r if isinstance(r, CData) else handles.new(r)",
    "t": "NULL if r is None else r if isinstance(r, CData) else t.new(r)",
    "o": "NULL if r is None else r if isinstance(r, CData) else o.new(r)",
    "c": "NULL if r is None else r if isinstance(r, CData) else handles.text({owner}, r)",
    "b": "NULL if r is None else r if isinstance(r, CData) else new_buffer(r)",
    "d": "getattr(r, 'as_datatype_enum', r)",
    "x": "struct(r, result_type)",
    "i": "r",
    "u": "r",
}


def _struct(value: Any, name: str) -> Any:
    return value if isinstance(value, ffi.CData) else ffi.new(name + "*", value)[0]


def _missing(label: str, address: int) -> None:
    raise invalid(f"{label} has been deleted" if address else f"{label} is NULL")


@cache
def _as_dtype(number: int) -> Any:
    return import_module("tensorlet.core.dtypes").as_dtype(number)  # so that only programs that need NumPy import it


def _show(error: BaseException) -> None:
    if os.environ.get("TENSORLET_TRACEBACK", "0") not in ("", "0"):
        import_module("traceback").print_exception(error)


def _fail(name: str, error: BaseException, status: int, first: Any) -> None:
    _show(error)
    if not status and hasattr(first, "defer"):
        first.defer(error)
    else:
        values.set_status(ffi.cast("TF_Status*", status), error, name)


def _spoil(kind: type, error: BaseException, traceback: Any) -> None:
    _show(error)
    lib.tl_spoil_call(kind is KeyboardInterrupt)


_HELPERS = {
    "CData": ffi.CData,
    "LIVE": handles.LIVE,
    "NULL": ffi.NULL,
    "as_dtype": _as_dtype,
    "fail": _fail,
    "ffi": ffi,
    "handles": handles,
    "missing": _missing,
    "new_buffer": values.new_buffer,
    "string": values.string,
    "struct": _struct,
}
