"""The back end that generates machine code."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tensorlet.base import binary, garbage, locks, settings
from tensorlet.compiler import machine
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.compiler.running import pool
from tensorlet.compiler.running.program import Executable
from tensorlet.core.resources import Variable
from tensorlet.monitoring import reports
from tensorlet.runtime.plan import region_cache, stage_keys
from tensorlet.runtime.plan.backends import Backend
from tensorlet.runtime.plan.refolding import is_worth_refolding
from tensorlet.runtime.plan.regions import Position, Region

if TYPE_CHECKING:
    from tensorlet.runtime.plan.procedures import Procedure
    from tensorlet.runtime.plan.stages import Stage


class Native(Backend):
    compiles = has_symbols = True

    def tracer_for(self, procedure: Procedure) -> type[Tracer]:
        return self.with_routines() if procedure.needs_routines() else Tracer

    def with_routines(self) -> type[Tracer]:
        if not binary.strings_are_readable():
            return Tracer
        from tensorlet.compiler.ir.routine_tracer import RoutineTracer

        return RoutineTracer

    def new_lock(self) -> Any:
        return locks.new()

    def build(self, stage: Stage, given: Mapping[Any, Any], varying: Collection[Position]) -> Region:
        with garbage.seldom_collected(), pool.expected(machine.current()):
            from tensorlet.compiler import pipeline

            pipeline.check_switches()
            region, tracer = stage.trace(given, varying)
            private = not stage_keys.may_hold(stage, region)
            target = machine.current()
            target = replace(target, is_hasty=target.is_x86 and machine.in_haste.is_on())
            region = region.compiled(tracer, lambda: pipeline.compile_trace(tracer, target, private))
        if region.program and (key := stage_keys.key_for(stage)) and stage_keys.may_hold(stage, region):
            region_cache.write(key, region)
        return region

    def recall(self, stage: Stage, given: Sequence[Any], at_most: Collection[Position] | None) -> Region | None:
        if settings.deterministic:  # what earlier processes were asked must not decide which code runs
            if stage.varying:
                return None
            at_most = ()
        with garbage.seldom_collected():  # with an empty cache, LLVM is imported for this
            key = stage_keys.key_for(stage)
        if region := region_cache.read(key, given, at_most) if key else None:
            reports.cache_hit("region", "disk")
        return region

    def adopt(self, stage: Stage, region: Region) -> None:
        region.machine = machine.current() if region.program else None
        if (
            region.program
            and region.symbols.values
            and region.is_plain
            and not (stage.variables or region.program.sizing)
        ):
            from tensorlet.runtime.plan.shapes.specialising import Watch

            region.watch = Watch(stage, region)

    def may_fold(self, variable: Variable) -> bool:
        """Weights that have been assigned too, as the kernels for new ones are compiled already."""
        return not variable.thaws or (variable.resident is None and is_worth_refolding(variable))

    def runnable(self, region: Region, symbols: Sequence[int]) -> Executable:
        if region.program.sizing:
            from tensorlet.compiler.running.measuring import MeasuringExecutable

            return MeasuringExecutable(region.program, symbols, region.machine)
        if region.watch and region.watch.times_left:
            return region.watch.executable(region, symbols, region.machine)
        return Executable(region.program, symbols, region.machine)
