"""What a plan asks of whatever runs its regions. There are three: `native`, and the two in `runtime.xla`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from tensorlet.base import locks
from tensorlet.compiler.ir.tracer import Tracer
from tensorlet.core.resources import Variable
from tensorlet.runtime.plan.instructions import Instruction

if TYPE_CHECKING:
    from tensorlet.runtime.plan.procedures import Procedure
    from tensorlet.runtime.plan.regions import Position, Region
    from tensorlet.runtime.plan.stages import Stage


class Runnable(Protocol):
    """A region's code, ready for inputs of one set of shapes. Both ways to run it may raise `CheckFailed`."""

    def attempt(self, inputs: Sequence[Any]) -> list[Any] | None:
        """The outputs, or None unless the inputs are just what it takes."""

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The same for inputs of the right shapes, in any layout."""


class Backend:
    """This one compiles nothing, so that every op runs on NumPy."""

    compiles = False
    tracer: type[Tracer] = Tracer
    has_symbols = False
    """Whether an extent that varies can be an argument of the code."""
    max_regions = 24
    """For each stage. Inputs that fit none run on NumPy at first; if they keep coming, the oldest is replaced."""
    shares_memory = True
    """Whether its arrays are the host's. If not, it never prefers NumPy, which would need the operands fetched."""

    def tracer_for(self, procedure: Procedure) -> type[Tracer]:
        return self.tracer

    def with_routines(self) -> type[Tracer]:
        """For a loop that the usual tracer finds to change shapes."""
        return self.tracer

    def new_lock(self) -> Any:
        """What a stage holds while it makes a region."""
        return locks.planning

    def build(self, stage: Stage, given: Mapping[Any, Any], varying: Collection[Position]) -> Region:
        """The region for the values that the stage's slots and variables hold now, with symbols for the `varying`."""
        raise NotImplementedError

    def recall(self, stage: Stage, given: Sequence[Any], at_most: Collection[Position] | None) -> Region | None:
        """A region from an earlier process. See `Stage.recall`."""
        return None

    def adopt(self, stage: Stage, region: Region) -> None:
        """Called when a region joins its stage."""

    def runnable(self, region: Region, symbols: Sequence[int]) -> Runnable:
        return region.program

    def adapt(self, instruction: Instruction) -> None:
        """May wrap the kernel of an instruction that has just been bound."""

    def content(self, variable: Variable) -> Any:
        return variable.value

    def may_fold(self, variable: Variable) -> bool:
        return not variable.thaws

    def on_host(self, values: list[Any]) -> list[Any]:
        return values
