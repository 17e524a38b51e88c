"""Loading plugins. A library stays loaded when its handle is deleted."""

from __future__ import annotations

from typing import Any

from tensorlet.capi import handles, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import ffi
from tensorlet.capi.plugins import loading
from tensorlet.capi.plugins.loading import SharedObject
from tensorlet.capi.shells.op_lists import known_signature, op_def
from tensorlet.formats import messages

deleters("TF_DeleteLibraryHandle", "TF_DeletePluggableDeviceLibraryHandle")
forward("TF_LoadLibrary", loading.load_constructors)
forward("TF_LoadPluggableDeviceLibrary", loading.load_device)
forward("TF_RegisterFilesystemPlugin", loading.load_filesystems)


@shell
def TF_GetOpList(library: SharedObject) -> Any:
    content = values.as_data(messages.OpList(op=[op_def(known_signature(op)) for op in library.ops]))
    return handles.text(library, content), len(content), ffi.NULL
