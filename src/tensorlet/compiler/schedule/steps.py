"""A lowered region: kernels and control steps in the order that they run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorlet.compiler.schedule.layout import View


@dataclass(eq=False)
class Step:
    """`kind` is kernel; check (stop unless `flag`); while (leave the loop unless `flag`); loop; case; bands;
    merged; or routine or measure, which make a `call` on the views in `flags` and `results`.

    A loop has one block. A case runs the first block whose flag is set, or else its last. The blocks of
    bands are independent, and each of their kernels is a piece of a `whole` step. Each block of a merged step is one
    independent kernel.
    """

    kind: str
    origin: str = ""
    kernel: Any = None
    flags: Sequence[View] = ()
    blocks: Sequence[list[Step]] = field(default_factory=list)
    whole: Step | None = None
    results: Sequence[View] = ()
    call: Any = None

    def reads(self) -> list[View]:
        return self.kernel.reads() if self.kernel else list(self.flags)

    def writes(self) -> list[View]:
        return [self.kernel.out] if self.kernel else list(self.results)

    def views(self) -> list[View]:
        return [*self.reads(), *self.writes()]


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in step.blocks:
            yield from walk(block)
