"""Tells users what a file is when it is not the TensorFlow file they took it for."""

from __future__ import annotations

from tensorlet.core import errors

HEAD_SIZE = 512
"""How much of a file `refuse_foreign` looks at."""

_EXPORT = (
    "Tensorlet runs what Keras exports, not Keras's own files. Once, on a machine with TensorFlow, run "
    "keras.models.load_model(path).export('exported'), then load the folder 'exported'."
)


def corrupt(path: str, reason: str) -> errors.DataLossError:
    return errors.DataLossError(None, None, f"{path} is truncated or corrupt: {reason}")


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
    elif head.startswith(b"PK\x03\x04") and (path.lower().endswith(".keras") or b"keras_version" in head):
        kind = f"a Keras (.keras) archive. {_EXPORT}"
    elif head[4:8] == b"TFL3":
        kind = "a TensorFlow Lite (.tflite) model. Run it with LiteRT, or load the SavedModel it was converted from."
    elif head.startswith((b"PK\x03\x04", b"\x1f\x8b\x08")) or head[257:263] in (b"ustar\0", b"ustar "):
        kind = "an archive. If it holds a TensorFlow model, unpack it and load the folder."
    elif path.lower().endswith(".onnx"):
        kind = "an ONNX model. Run it with ONNX Runtime, or load the SavedModel it was converted from."
    else:
        return
    raise errors.InvalidArgumentError(None, None, f"{path} is {kind}")
