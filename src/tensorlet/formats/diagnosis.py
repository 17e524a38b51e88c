"""Tells users what a file is when it is not the TensorFlow file they took it for."""

from __future__ import annotations

from tensorlet.base import errors

HEAD_SIZE = 512
"""How much of a file `refuse_foreign` looks at."""

_EXPORT = (
    "Tensorlet runs what Keras exports, not Keras's own files. Once, on a machine with TensorFlow, run "
    "keras.models.load_model(path).export('exported'), then load the folder 'exported'."
)


def corrupt(path: str, reason: str) -> errors.DataLossError:
    return errors.DataLossError(None, None, f"{path} is truncated or corrupt: {reason}")


def _is_keras(path: str, head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") and (path.lower().endswith(".keras") or b"keras_version" in head)


def is_archive(path: str, head: bytes) -> bool:
    """Whether the file is a zip or tar archive, perhaps compressed, other than one of Keras's."""
    marks = (b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ")
    return (head.startswith(marks) or head[257:263] in (b"ustar\0", b"ustar ")) and not _is_keras(path, head)


def refuse_foreign(path: str, head: bytes) -> None:
    """Raises an error that says what to do if `head`, the start of a file, is that of another well-known format."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs."):
        advice = "a Git LFS pointer, not the data itself. Run 'git lfs install' and 'git lfs pull' in its repository."
        raise errors.DataLossError(None, None, f"{path} is {advice}")
    if text.startswith((b"<!doctype html", b"<html")):
        raise errors.DataLossError(None, None, f"{path} is a web page, not a model. Download the raw file instead.")
    if head.startswith(b"\x89HDF\r\n\x1a\n"):
        kind = f"a Keras HDF5 (.h5) file. {_EXPORT}"
    elif _is_keras(path, head):
        kind = f"a Keras (.keras) archive. {_EXPORT}"
    elif head[4:8] == b"TFL3":
        kind = "a TensorFlow Lite (.tflite) model. Run it with LiteRT, or load the SavedModel it was converted from."
    elif is_archive(path, head):
        kind = "an archive. If it holds a TensorFlow model, give it to tensorlet.load, or unpack it."
    elif path.lower().endswith(".onnx"):
        kind = "an ONNX model. Run it with ONNX Runtime, or load the SavedModel it was converted from."
    else:
        return
    raise errors.InvalidArgumentError(None, None, f"{path} is {kind}")
