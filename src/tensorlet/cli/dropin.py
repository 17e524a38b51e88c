"""`tensorlet dropin install` and `uninstall`."""

from __future__ import annotations

from collections.abc import Sequence

from tensorlet.cli.terminal import Report, line
from tensorlet.dropin import installing


def install(version: str | None, other_names: Sequence[str]) -> Report:
    return {"version": installing.install(version, other_names), "folder": str(installing.packages_folder())}


def render_install(done: Report) -> None:
    line(f"Installed the stand-in as tensorflow {done['version']} in {done['folder']}.")
    line(f'Install applications with `pip install "tensorflow=={done["version"]}" ...`, so that pip keeps it.')


def uninstall() -> Report:
    return {"removed": installing.uninstall(), "folder": str(installing.packages_folder())}


def render_uninstall(done: Report) -> None:
    line(f"{'Removed the stand-in from' if done['removed'] else 'The stand-in is not installed in'} {done['folder']}.")
