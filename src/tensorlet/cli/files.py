"""Reading arrays from .npy, .npz and JSON, and writing them to .npz. Nothing here is ever pickled or unpickled."""

from __future__ import annotations

import base64
import io
import json
import sys
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.cli.terminal import CommandError
from tensorlet.core.dtypes import as_dtype

SUFFIXES = (".npy", ".npz", ".json")


def read_bytes(path: str) -> bytes:
    return sys.stdin.buffer.read() if path == "-" else filesystem.for_path(path).read(path)


def read_value(path: str) -> Any:
    """An array, a dict of arrays, or a JSON value. What the file holds decides which, whatever its name."""
    data = read_bytes(path)
    if not data.strip():
        raise CommandError(f"{'Standard input' if path == '-' else path} is empty.")
    if not data.startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
        return parse_json(data, f"{path}, which is not a .npy or .npz file,")
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        value = loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except Exception as error:  # NumPy, zipfile and zlib have a dozen ways to say that a file is damaged.
        if "allow_pickle" in str(error):
            raise CommandError(
                f"{path} holds pickled Python objects, which could run code if they were read. Save plain arrays: "
                "array.astype(bytes) or array.astype(str) for strings, numpy.savez(file, **arrays) for a dict."
            ) from None
        raise CommandError(f"{path} is truncated or damaged: {error}") from None
    if isinstance(value, dict) and not all(isinstance(item, np.ndarray) for item in value.values()):
        raise CommandError(f"{path} is a zip archive of something other than NumPy arrays.")
    return _with_zeros(value) if isinstance(value, dict) else value


def _with_zeros(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Gives strings back the trailing zero bytes that `write_npz` recorded."""
    for name, array in list(arrays.items()):
        lengths = arrays.get(f"{name}.lengths")
        if lengths is None or (array.dtype.kind, lengths.dtype.kind, lengths.shape) != ("S", "i", array.shape):
            continue
        if (lengths <= array.itemsize).all():
            whole = [item.ljust(size, b"\0") for item, size in zip(array.flat, arrays.pop(f"{name}.lengths").flat)]
            arrays[name] = np.array(whole, object).reshape(array.shape)
    return arrays


def parse_json(text: str | bytes, subject: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_json_object)
    except RecursionError:
        raise CommandError(f"{subject} is nested too deeply.") from None
    except ValueError as error:
        raise CommandError(f"{subject} is not valid JSON: {error}") from None


def _json_object(pairs: list[tuple[str, Any]]) -> Any:
    """As in TensorFlow Serving, `{"b64": "..."}` stands for a string of any bytes."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice")
        found[key] = value
    if found.keys() == {"b64"} and isinstance(found["b64"], str):
        try:
            return base64.b64decode("".join(found["b64"].split()), validate=True)
        except ValueError as error:
            raise ValueError(f'a "b64" string is not base64 ({error})') from None
    return found


def standard(array: np.ndarray) -> np.ndarray:
    """The same numbers in a dtype that NumPy has of its own: bfloat16 becomes float32, for one."""
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.int8 if as_dtype(array.dtype).is_integer else np.float32)


def write_npz(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Replaces the file whole or not at all. Unlike `numpy.savez`, this takes any names, `file` included."""
    entries = []
    for name, array in arrays.items():
        if array.dtype != object:
            entries.append((name, standard(array)))
            continue
        entries.append((name, array.astype(bytes)))
        if any(item.endswith(b"\0") for item in array.flat):  # NumPy takes those for padding.
            entries.append((f"{name}.lengths", np.vectorize(len, [np.int64])(array)))

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in entries:
            if "\0" in name or f"{name}.npy" in archive.NameToInfo:
                raise CommandError(f"An .npz file cannot hold the output {name!r} under that name. Use --json.")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)
    filesystem.for_path(path).write(path, [buffer.getbuffer()])
