"""What the compiler holds between passes, as lines for people to read."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tensorlet.compiler.ir.values import Scope, Value, in_order, literal
from tensorlet.compiler.llvm import driver
from tensorlet.compiler.machine import Machine
from tensorlet.compiler.running.program import Program
from tensorlet.compiler.schedule import terms
from tensorlet.compiler.schedule.layout import Buffer, View
from tensorlet.compiler.schedule.overwriting import root
from tensorlet.compiler.schedule.steps import Step


def _list(items: Any) -> str:
    return "[" + ", ".join(map(str, items)) + "]"


def values(top: Scope, stored: Collection[Value] = ()) -> Iterator[str]:
    """Loops' bodies and branches are indented. A star marks what is computed and `stored`."""
    names: dict[Value, str] = {}
    for value in in_order(top):
        names[value] = f"%{len(names)}"
        words = [value.primitive, *(names[operand] for operand in value.operands)]
        if value.primitive == "const":
            words += [] if (number := literal(value)) is None else [str(number)]
        else:
            words += [f"{name}={setting}" for name, setting in value.params.items() if name != "scopes"]
            words += ["-> " + _list(names[result] for result in scope.results) for scope in value.scopes]
        star = "*" * (value in stored and value.primitive not in ("const", "input"))
        line = f"{'  ' * value.scope.depth}{names[value]}{star} = {' '.join(words)}"
        yield f"{line}: {value.dtype}{_list(value.shape)}" + (f"  # {value.origin}" if value.origin else "")
    yield "return " + " ".join(names[result] for result in top.results)


def steps(top: Sequence[Step], aliases: dict[Buffer, Buffer]) -> Iterator[str]:
    """A view reads as its buffer, an offset, and (extent, stride) pairs."""
    names: dict[Any, str] = {None: "counter"}

    def view(place: View) -> str:
        if (buffer := root(place.buffer, aliases)) is not None and buffer not in names:
            others = sum(other is not None and other.kind == buffer.kind for other in names)
            names[buffer] = f"{buffer.kind}{buffer.index if buffer.kind in ('input', 'output') else others}"
        return names[buffer] + (f"+{place.offset}" if str(place.offset) != "0" else "") + _list(place.levels)

    def formula(term: terms.Term) -> str:
        """What is used twice is written once, under a name."""
        parts = terms.walk(term)
        texts: dict[terms.Term, str] = {}
        shared: list[str] = []
        used = [argument for part in parts for argument in part.args]
        for part in parts:
            inner = [*([view(part.view)] if part.view else []), *(texts[argument] for argument in part.args)]
            plain = {"load": "".join(inner), "literal": str(part.data), "anchor": "anchor"}
            texts[part] = plain.get(part.primitive, f"{part.primitive}({', '.join(inner)})")
            if part.args and used.count(part) > 1:
                shared.append(f"t{len(shared)} = {texts[part]}")
                texts[part] = f"t{len(shared) - 1}"
        return ", where ".join([texts[term], *shared])

    def kernel(work: Any) -> Iterator[str]:
        kind = type(work).__name__.lower()
        if isinstance(work, terms.Scatter | terms.Scan | terms.Fourier | terms.Philox):
            yield f"{view(work.out)} = {kind} {getattr(work, 'kind', 'of')} {' '.join(map(view, work.reads()))}"
            return
        yield f"{view(work.out)} = {formula(work.term)}"
        if isinstance(work, terms.Product):
            yield f"  anchor: {kind} of {view(work.a)} and {view(work.b)}, tile {work.tile}" + ", packed" * work.packed
        elif isinstance(work, terms.Winograd):
            yield f"  anchor: {kind} of {view(work.source)} and {view(work.transformed)}, {work.choice}"
        elif isinstance(work, terms.Attention):
            factor = f", times {formula(work.factor)}," if work.factor else ""
            yield f"  anchor: product of the softmax of {formula(work.score)}{factor} and {view(work.values)}"
            if work.queries and work.keys:
                yield f"    anchor: product of {view(work.queries)} and {view(work.keys)}"
        elif work.inner:
            yield f"  anchor: {work.kind} over {_list(work.inner_shape)} of {formula(work.inner)}"

    def block(inside: Sequence[Step], indent: str) -> Iterator[str]:
        for step in inside:
            lines = kernel(step.kernel) if step.kernel else [" ".join([step.kind, *map(view, step.flags)])]
            yield from (indent + line for line in lines)
            for number, inner in enumerate(step.blocks):
                yield f"{indent}  block {number}"
                yield from block(inner, indent + "    ")

    return block(top, "")


def rows(program: Program) -> Iterator[str]:
    for number, row in enumerate(program.rows):
        places = " ".join(str(at) if kind == "number" else f"{kind}{index}+{at}" for kind, index, at in row.places)
        if row.kind == driver.RUN:
            yield f"{number}: run {row.description or 'a piece'}, in {row.tasks} task(s), on {places}"
        elif row.kind == driver.RETURN:
            yield f"{number}: " + ("fail" if row.target == driver.FAILED else "return")
        else:
            yield f"{number}: jump to {row.target}" + (f" unless {places}" if places else "")


def kernels(texts: Mapping[str, str], machine: Machine | None) -> Iterator[str]:
    """As LLVM text, or as assembly for a machine."""
    from tensorlet.compiler.llvm import jit

    for text, description in texts.items():
        yield f"; {description}"
        yield jit.emit(text, *machine.target, assembly=True) if machine else text
