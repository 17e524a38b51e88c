"""What `import tensorflow` leads to in this process, found without importing anything."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

from tensorlet.base import TENSORFLOW_VERSION

MODULE = "tensorflow.py"
"""The file that `tensorlet dropin install` adds. A real TensorFlow is a folder, which Python prefers to it."""
MARK = b"# Tensorlet's stand-in for TensorFlow."
"""How that file starts."""

chosen = False
"""Whether the stand-in has been imported, or forced in."""


def is_installed_module(path: str | None) -> bool:
    if not path or os.path.basename(path) != MODULE or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(MARK)) == MARK


def installed_in() -> str | None:
    """The folder of the installed stand-in, if that is the first `tensorflow` on the path."""
    origin = getattr(PathFinder.find_spec("tensorflow"), "origin", None) or ""
    return os.path.dirname(origin) if is_installed_module(origin) else None


def is_certain() -> bool:
    """Whether `import tensorflow` gives the stand-in, so that the real one cannot join this process."""
    return chosen or (sys.modules.get("tensorflow") is None and installed_in() is not None)


def version() -> str:
    """The version that the stand-in claims: the one it was installed as, or else the one that Tensorlet follows."""
    folder = installed_in()
    for name in os.listdir(folder) if folder else ():
        if name.startswith("tensorflow-") and name.endswith(".dist-info"):
            return name.removeprefix("tensorflow-").removesuffix(".dist-info")
    return TENSORFLOW_VERSION
