"""Native routines for host ops. Importing this package offers them to `core.accelerators`, and loads nothing."""

from tensorlet.core import accelerators


def _load(name: str) -> accelerators.Routine | None:
    from tensorlet.compiler.routines.loading import load

    return load(name)


accelerators.set_loader(_load)
