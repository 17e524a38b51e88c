"""Builds a stage's region."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorlet.compiler import machine
from tensorlet.runtime.regions import Region

if TYPE_CHECKING:
    from tensorlet.runtime.stages import Stage


def build_region(stage: Stage, given: Mapping[Any, Any]) -> Region:
    tracing = stage.trace(given)
    top = tracing.tracer.top
    if top.results or top.effects:
        from tensorlet.compiler.assembly import compile_trace

        tracing.region.program = compile_trace(tracing.tracer, machine.current())
    return tracing.region
