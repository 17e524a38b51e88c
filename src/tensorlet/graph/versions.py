"""The version numbers of GraphDefs."""

from __future__ import annotations

from typing import Any

from tensorlet.base import TENSORFLOW_VERSION
from tensorlet.core.arrays import invalid

CURRENT = 2474
"""That of the TensorFlow whose op signatures Tensorlet has."""
WRITER = TENSORFLOW_VERSION, "tensorlet"
"""The `tensorflow_version` and `tensorflow_git_version` of the meta graphs that Tensorlet writes."""


def check(versions: Any) -> None:
    """Refuses a graph whose VersionDef says that this version must not read it."""
    if versions.min_consumer > CURRENT:
        raise invalid(f"GraphDef min consumer version {versions.min_consumer} above current version {CURRENT}.")
    if CURRENT in versions.bad_consumers:
        raise invalid(f"GraphDef disallows consumer version {CURRENT}.")


def merge(own: Any, added: Any, first: bool) -> None:
    """A graph that is made of several is as old as the oldest, and as demanding as each."""
    own.producer = added.producer if first else min(own.producer, added.producer)
    own.min_consumer = max(own.min_consumer, added.min_consumer)
    own.bad_consumers[:] = sorted({*own.bad_consumers, *added.bad_consumers})
