"""What a Keras file holds, read without Keras."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tensorlet.base import errors, extras
from tensorlet.filesystem import archives
from tensorlet.filesystem.local import LOCAL
from tensorlet.formats.diagnosis import HDF5_MARK, KERAS_WEIGHTS, corrupt
from tensorlet.saving.keras_files.exporting import dicts_in


@dataclass
class Contents:
    name: str
    """What the user calls the file."""
    path: Path
    """An HDF5 file, or the folder that a `.keras` archive holds."""
    version: str
    """Of the Keras that wrote it. It may be empty."""
    config: Any
    weight_bytes: int
    other_files: list[str]
    """Those that its HDF5 refers to."""

    @property
    def is_from_keras_3(self) -> bool:
        return self.version[:2] not in ("", "0.", "1.", "2.")

    @property
    def is_for_tf_keras(self) -> bool:
        """A file is read by the Keras of its own generation, if that is there."""
        return not self.is_from_keras_3 and find_spec("tf_keras") is not None

    def path_for(self, keras: str) -> Path:
        """Keras goes by suffixes, and tf-keras reads no folders."""
        if self.path.is_file():
            return self.path.rename(self.path.with_suffix(".h5"))
        if keras == "keras":
            return self.path
        with zipfile.ZipFile(packed := self.path.with_suffix(".keras"), "w") as archive:
            for part in self.path.rglob("*"):
                if part.is_file():
                    archive.write(part, part.relative_to(self.path))
        return packed


def read(name: str, path: Path) -> Contents:
    """`path` is a copy, which this may change."""
    if path.is_file() and LOCAL.read(str(path), len(HDF5_MARK)) != HDF5_MARK:
        (folder := path.with_name("unpacked")).mkdir()
        archives.unpack(LOCAL, str(path), str(folder))
        path = folder
    h5py = extras.require("h5py", f"Reading {name}", "keras")
    is_folder = path.is_dir()
    with _reading(name), h5py.File(path / KERAS_WEIGHTS if is_folder else path, "r") as file:
        weight_bytes, other_files = _survey(h5py, file)
        if is_folder:
            version = json.loads((path / "metadata.json").read_bytes()).get("keras_version", "")
            text = (path / "config.json").read_bytes()
        else:
            version, text = file.attrs.get("keras_version", ""), file.attrs.get("model_config")
        if text is None:
            raise errors.InvalidArgumentError(None, None, _no_model(name, file))
        config, size = json.loads(text), os.path.getsize(file.filename)
        if not (isinstance(config, dict) and config.keys() >= {"class_name", "config"}):
            raise ValueError("its description is not that of a model")
        version = version.decode() if isinstance(version, bytes) else str(version)
    if weight_bytes > (limit := archives.unpacked_limit(size)):
        message = f"{name} unpacks to more than {limit:,} bytes. If you trust it, raise {archives.LIMIT_VARIABLE}."
        raise errors.ResourceExhaustedError(None, None, message)
    if not is_folder and _spell_out_old_defaults(config):
        with _reading(name), h5py.File(path, "r+") as file:
            file.attrs["model_config"] = json.dumps(config)
    return Contents(name, path, version[:40], config, weight_bytes, other_files)


def _spell_out_old_defaults(config: Any) -> bool:
    """Before Keras 2.1.5 a GRU had no `reset_after`, and worked as if it were false. Says whether it changed any."""
    layers = [part.get("config") for part in dicts_in(config) if part.get("class_name") in ("GRU", "GRUCell")]
    old = [settings for settings in layers if isinstance(settings, dict) and "reset_after" not in settings]
    for settings in old:
        settings["reset_after"] = False
    return bool(old)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise corrupt(name, f"it has no {os.path.basename(error.filename or KERAS_WEIGHTS)}") from None
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise corrupt(name, str(error)) from None


def _survey(h5py: Any, file: Any) -> tuple[int, list[str]]:
    """The bytes of all datasets, and the other files that they would be read from. No link is followed."""
    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
    total, others = 0, []
    for name, kind in links:
        if kind == h5py.h5l.TYPE_HARD and isinstance(item := file[name], h5py.Dataset):
            total += item.nbytes if item.shape is not None else 0
            others += [os.fsdecode(stored[0]) for stored in item.external or ()]
            others += [source.file_name for source in item.virtual_sources()] if item.is_virtual else []
        elif kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            others.append(os.fsdecode(file.id.links.get_val(name)[0]))
    return total, others


def _no_model(name: str, file: Any) -> str:
    if not ({"layer_names", "keras_version"} & {*file.attrs} or {"vars", "layers", "model_weights"} & {*file}):
        return f"{name} is an HDF5 file, but holds no Keras model."
    return (
        f"{name} holds weights alone, so it needs its model's code. In a program that builds the model, call "
        "model.load_weights(path) and model.export('exported'), and then load the folder 'exported'. "
        "`python -m tensorlet.dropin PROGRAM` runs such a program without TensorFlow."
    )
