"""Tells users what a file is when it is not the TensorFlow file they took it for."""

from __future__ import annotations

from tensorlet.base import errors

HEAD_SIZE = 512
"""How much of a file `refuse_foreign` looks at."""

HDF5_MARK = b"\x89HDF\r\n\x1a\n"
KERAS_WEIGHTS = "model.weights.h5"
KERAS_PARTS = ("config.json", KERAS_WEIGHTS, "metadata.json", "assets")
"""What a `.keras` archive holds."""
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def corrupt(path: str, reason: str) -> errors.DataLossError:
    return errors.DataLossError(None, None, f"{path} is truncated or corrupt: {reason}")


def is_keras(head: bytes) -> bool:
    """Whether the file is HDF5, or an archive as Keras writes it, which starts with its metadata."""
    is_zip = head.startswith(b"PK\x03\x04") and head[30:].startswith(b"metadata.json") and b"keras_version" in head
    return is_zip or head.startswith(HDF5_MARK)


def is_archive(head: bytes) -> bool:
    """Whether the file is a zip or tar archive, perhaps compressed, other than one of Keras's."""
    marks = (b"PK\x03\x04", b"PK\x05\x06", b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ")
    return (head.startswith(marks) or head[257:263] in (b"ustar\0", b"ustar ")) and not is_keras(head)


def refuse_foreign(path: str, head: bytes) -> None:
    """Raises an error that says what to do if `head`, the start of a file, is that of another well-known format."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"version https://git-lfs."):
        advice = "a Git LFS pointer, not the data itself. Run 'git lfs install' and 'git lfs pull' in its repository."
        raise errors.DataLossError(None, None, f"{path} is {advice}")
    if text.startswith((b"<!doctype html", b"<html")):
        raise errors.DataLossError(None, None, f"{path} is a web page, not a model. Download the raw file instead.")
    if is_keras(head):
        kind = "a Keras file. Open it with tensorlet.load, or with keras.models.load_model."
    elif head[4:8] == b"TFL3":
        kind = "a TensorFlow Lite (.tflite) model. Run it with LiteRT, or load the SavedModel it was converted from."
    elif is_archive(head):
        kind = "an archive. If it holds a TensorFlow model, give it to tensorlet.load, or unpack it."
    elif path.lower().endswith(".onnx"):
        kind = "an ONNX model. Run it with ONNX Runtime, or load the SavedModel it was converted from."
    else:
        return
    raise errors.InvalidArgumentError(None, None, f"{path} is {kind}")
