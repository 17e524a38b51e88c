"""The back end that generates machine code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorlet.base import settings
from tensorlet.compiler import machine
from tensorlet.compiler.running.program import Executable
from tensorlet.core.resources import Variable
from tensorlet.monitoring import reports
from tensorlet.runtime.plan import region_cache
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.refolding import is_worth_refolding
from tensorlet.runtime.plan.regions import Region

if TYPE_CHECKING:
    from tensorlet.runtime.plan.stages import Stage


class Native(Backend):
    compiles = has_symbols = True

    def build(self, stage: Stage, given: Mapping[Any, Any]) -> Region:
        key = None if settings.dump or settings.skip else region_cache.key_for(stage, list(given.values()))
        if key and (region := region_cache.read(key, list(given.values()))):
            reports.cache_hit("region", "disk")
        else:
            region = _compile(stage, given)
            if key and region.program and region_cache.may_hold(stage, region) and not region.symbols.values:
                region_cache.write(key, region)
        region.machine = machine.current() if region.program else None
        return region

    def may_fold(self, variable: Variable) -> bool:
        """Weights that have been assigned too, as the kernels for new ones are compiled already."""
        return not variable.thaws or (variable.resident is None and is_worth_refolding(variable))

    def runnable(self, region: Region, symbols: Sequence[int]) -> Executable:
        target = replace(region.machine, threads=1) if machine.is_crowded.get() else region.machine
        return Executable(region.program, symbols, target)


def _compile(stage: Stage, given: Mapping[Any, Any]) -> Region:
    from tensorlet.compiler import pipeline

    pipeline.check_switches()
    region, tracer = stage.trace(given)
    private = not region_cache.may_hold(stage, region)
    return region.compiled(tracer, lambda: pipeline.compile_trace(tracer, machine.current(), private))
