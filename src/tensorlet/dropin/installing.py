"""Puts the stand-in into this Python environment as a distribution named `tensorflow`, and takes it out again.

The distribution is a few modules and metadata. Installers treat it as any other, so they can remove or replace it.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path

from tensorlet.base import PACKAGE, TENSORFLOW_VERSION, stand_in
from tensorlet.dropin._finder import ADD_ON_FILE, ADD_ONS, real_location

OTHER_NAMES = tuple(f"tensorflow-{kind}" for kind in ("cpu", "gpu", "macos", "intel", "aarch64", "cpu-aws", "rocm"))
"""The other distributions that hold the `tensorflow` package."""
_ADD_ON_NAMES = ("tensorflow-text", "ydf-tf")
"""The add-ons whose versions are TensorFlow's."""

_BROUGHT = "absl-py flatbuffers grpcio h5py keras opt-einsum packaging requests six termcolor typing-extensions wrapt"
"""What TensorFlow requires, and so what programs import without requiring it themselves."""
_INSTALLER = "tensorlet"
_WORK = ".tensorlet-dropin-"
_MODULE = (
    stand_in.MARK
    + b""" `pip uninstall tensorflow` removes it.
try:
    from tensorlet.dropin import _take_over
except ModuleNotFoundError as error:
    raise ImportError(
        f"`tensorflow` here is Tensorlet's stand-in, which cannot start: {error}. "
        "Install Tensorlet again, or remove the stand-in with `pip uninstall tensorflow`."
    ) from None
_take_over()
"""
)
"""Installed copies outlive upgrades of Tensorlet, so the function that this calls must keep its name."""


def packages_folder() -> Path:
    """Where pip would install: in the user's own folder if Tensorlet is there."""
    if site.ENABLE_USER_SITE and Path(PACKAGE).parent == Path(site.getusersitepackages()):
        return Path(PACKAGE).parent
    return Path(sysconfig.get_path("purelib"))


def install(version: str | None = None, other_names: Sequence[str] = ()) -> str:
    """Replaces any earlier stand-in, and gives the version. If it is interrupted, running it again mends that."""
    version, folder = _full_version(TENSORFLOW_VERSION if version is None else version), packages_folder()
    other_names = sorted(set(map(_canonical, other_names)))
    known = (*OTHER_NAMES, *_ADD_ON_NAMES)
    if unknown := [name for name in other_names if name not in known]:
        raise ValueError(f"{unknown[0]!r} is not one of TensorFlow's other names, which are {', '.join(known)}.")
    _refuse_real(other_names)
    if sys.prefix == sys.base_prefix and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists():
        raise RuntimeError(f"The system's package manager looks after {sys.executable}. Use a virtual environment.")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"You may not write to {folder}. Use a virtual environment.")
    others: dict[str, bytes] = {}
    for name in other_names:  # The label keeps these files' names apart from those of a real one, installed later.
        others |= _distribution(name, f"{version}+tensorlet", ["Requires-Dist: tensorflow"], {})
    fields = [f"Requires-Dist: {requirement}" for requirement in _requirements()]
    add_ons = {path.name: Path(ADD_ON_FILE).read_bytes() for path in _add_on_paths(folder)}
    files = _distribution("tensorflow", version, fields, {stand_in.MODULE: _MODULE, **add_ons, **others})
    _delete_unfinished(folder)
    with tempfile.TemporaryDirectory(prefix=_WORK, dir=folder) as work:
        for name, content in files.items():
            (path := Path(work, "new", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        for name in (stand_in.MODULE, *add_ons):
            Path(work, "new", name).replace(folder / name)
        for old in _own_metadata(folder):
            old.rename(Path(work, old.name))
        for new in sorted(Path(work, "new").iterdir()):
            new.rename(folder / new.name)
    return version


def uninstall() -> bool:
    """Removes the stand-in's files and no others. Says whether there were any."""
    folder = packages_folder()
    module, own = folder / stand_in.MODULE, _own_metadata(folder)
    has_module = stand_in.is_installed_module(str(module))
    for path in own:  # Moved first, so that no installer finds half of one.
        path.rename(Path(tempfile.mkdtemp(prefix=_WORK, dir=folder), path.name))
    for path in [*_add_on_paths(folder), *[module] * has_module]:
        Path(cache_from_source(path)).unlink(missing_ok=True)
        path.unlink(missing_ok=True)
    _delete_unfinished(folder)
    return has_module or bool(own)


def _add_on_paths(folder: Path) -> list[Path]:
    """Where the modules for add-ons are or would go. Somebody else's file of such a name is left alone."""
    paths = (folder / f"{name}.py" for name in ADD_ONS)
    return [path for path in paths if not path.exists() or path.read_bytes().startswith(stand_in.MARK)]


def _full_version(version: str) -> str:
    """Programs split `tf.__version__` into three numbers, and installers take 2.15.0 for 2.15."""
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+){0,2})((?:a|b|rc|\.post|\.dev)[0-9]+)?", version)):
        raise ValueError(f"{version!r} is not a version. Give one such as {TENSORFLOW_VERSION}.")
    return ".".join(str(int(number)) for number in [*match[1].split("."), "0", "0"][:3]) + (match[2] or "")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _is_own(distribution: metadata.Distribution) -> bool:
    return (distribution.read_text("INSTALLER") or "").strip() == _INSTALLER


def _own_metadata(folder: Path) -> list[Path]:
    return [path for path in folder.glob("tensorflow*.dist-info") if _is_own(metadata.Distribution.at(path))]


def _delete_unfinished(folder: Path) -> None:
    for path in folder.glob(f"{_WORK}*"):
        shutil.rmtree(path)


def _refuse_real(other_names: Sequence[str]) -> None:
    for name in ("tensorflow", *OTHER_NAMES, *other_names, "intel-tensorflow", "tf-nightly", "tf-nightly-cpu"):
        for found in metadata.distributions(name=name):
            if not _is_own(found):
                raise RuntimeError(
                    f"The real {name} {found.version} is installed in {found.locate_file('')}. Remove it with "
                    f"`pip uninstall {name}`, or keep it and start programs with `python -m tensorlet.dropin`."
                )
    module = packages_folder() / stand_in.MODULE
    in_the_way = module if module.exists() and not stand_in.is_installed_module(str(module)) else real_location()
    if in_the_way:
        raise RuntimeError(f"`import tensorflow` already leads to {in_the_way}, which is not Tensorlet's stand-in.")


def _requirements() -> list[str]:
    """Tensorlet's own are included, so that an installer keeps to them while it installs an application.

    Tensorlet itself is not, as an installer that upgrades everything would look for it in an index.
    """
    try:
        own = metadata.requires("tensorlet") or []
    except metadata.PackageNotFoundError:
        own = []
    with_images = (re.sub(r"(; | and )extra == .image.$", "", line) for line in own)
    return [*_BROUGHT.split(), *(line for line in with_images if "extra ==" not in line)]


def _distribution(name: str, version: str, fields: list[str], contents: dict[str, bytes]) -> dict[str, bytes]:
    """`contents` and their metadata, by path."""
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    summary = "Tensorlet's stand-in for TensorFlow"
    header = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", f"Summary: {summary}"]
    texts = {
        "METADATA": [*header, "Provides-Extra: and-cuda", "Provides-Extra: gcs-filesystem", *fields],
        "WHEEL": ["Wheel-Version: 1.0", f"Generator: {_INSTALLER}", "Root-Is-Purelib: true", "Tag: py3-none-any"],
        "INSTALLER": [_INSTALLER],
        "REQUESTED": [],
    }
    files = contents | {f"{folder}/{file}": _text(lines) for file, lines in texts.items()}
    record = [f"{path},sha256={_digest(content)},{len(content)}" for path, content in files.items()]
    record += [
        f"__pycache__/{path[:-3]}.{sys.implementation.cache_tag}.pyc,," for path in files if path.endswith(".py")
    ]
    return files | {f"{folder}/RECORD": _text([*record, f"{folder}/RECORD,,"])}


def _text(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
