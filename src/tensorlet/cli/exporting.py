"""`tensorlet export`: compiles a model into a C library."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorlet.base import settings
from tensorlet.capi.exporting import library
from tensorlet.capi.exporting.covering import Example
from tensorlet.capi.exporting.entries import Obstacles
from tensorlet.capi.exporting.interface import End
from tensorlet.capi.exporting.model import CompiledModel, NeedsPython, NoShapes
from tensorlet.cli import inputs, targets
from tensorlet.cli.terminal import CommandError, Report, line, listing, shape_text, size_text
from tensorlet.saving.model import SavedModel
from tensorlet.saving.requests import Computation
from tensorlet.saving.targets import GraphTarget, Model, Target

_GRAPH = "graph"
"""The name of a frozen graph's one signature."""


def destination(name: str, output: str) -> Path:
    if not output:
        raise CommandError("--output needs the name of a folder.")
    if not settings.compile:
        raise CommandError("Exporting needs the compiler. Unset TENSORLET_COMPILE.")
    library.check(name, folder := Path(output).expanduser().absolute())
    return folder


def _chosen(model: Model, signatures: Sequence[str], fetches: Sequence[str]) -> tuple[dict[str, Target], str | None]:
    """What to export, and the name of the default signature, which comes first."""
    if not isinstance(targets.runnable(model, next(iter(signatures), None), fetches), SavedModel):
        return {_GRAPH: targets.choose(model, None, fetches)}, _GRAPH
    assert isinstance(model, SavedModel)
    names = list(signatures) or sorted(model.signatures, key=lambda name: (name != targets.DEFAULT_SIGNATURE, name))
    has_default = signatures or len(names) == 1 or names[0] == targets.DEFAULT_SIGNATURE
    return {name: targets.choose(model, name, None) for name in names}, names[0] if has_default else None


def _examples(chosen: Mapping[str, Target], options: Sequence[str], shapes: Sequence[str]) -> list[Example]:
    """The first shape that is given for each input, then the second, and so on. One that has no more keeps its last."""
    found: dict[str, list[tuple[int, ...]]] = {}
    for pair in [*(([each], []) for each in options), *(([], [each]) for each in shapes)]:
        for name, array in _read_by_any(list(chosen.values()), *pair).items():
            found.setdefault(name, []).append(array.shape)
    count = max(map(len, found.values()), default=0)
    return [{name: each[min(n, len(each) - 1)] for name, each in found.items()} for n in range(count)]


def _read_by_any(chosen: Sequence[Target], options: list[str], shapes: list[str]) -> Mapping[str, Any]:
    """If the options suit no signature, the error is the first one's."""
    try:
        return inputs.read_given(chosen[0], options, shapes)
    except CommandError:
        for target in chosen[1:]:
            with suppress(CommandError):
                return inputs.read_given(target, options, shapes)
        raise


def _computation(target: Target, given: Collection[str]) -> Computation:
    if isinstance(target, GraphTarget):
        return target.computation([*given, *target.needed_inputs(given)])
    return target.computation(target.needed_inputs(target.computed_inputs().difference(given)))


def _needs_python(obstacles: Mapping[str, Obstacles], others: Sequence[str]) -> CommandError:
    lines = ["These parts of the model still need Python, so nothing was written:"]
    for signature, found in obstacles.items():
        place = f" in signature {signature!r}" * (len(obstacles) + len(others) > 1)
        lines += [f"{op} ({listing([*map(repr, nodes)], 3)}){place}: {reason}" for (op, reason), nodes in found.items()]
    lines.append("`tensorlet c-library --prefix DIR --bundle` runs any model from C, with a Python of its own inside.")
    if others:
        lines.append(f"Or choose with --signature among those that need none: {listing(others)}.")
    return CommandError("\n".join(lines))


def report(
    model: Model,
    name: str,
    folder: Path,
    signatures: Sequence[str],
    fetches: Sequence[str],
    options: Sequence[str],
    shapes: Sequence[str],
    instruction_sets: Sequence[str],
) -> Report:
    chosen, default = _chosen(model, signatures, fetches)
    examples = _examples(chosen, options, shapes)
    computations = {key: _computation(each, examples[0] if examples else ()) for key, each in chosen.items()}
    wanted = [each.strip() for option in instruction_sets for each in option.split(",")]
    try:
        compiled = CompiledModel(computations, examples, wanted)
    except NeedsPython as error:
        raise _needs_python(error.obstacles, [each for each in chosen if each not in error.obstacles]) from None
    except NoShapes as error:
        raise CommandError(
            f"The model took none of the shapes that were tried for {error.signature!r}.\nWith the first, "
            f"{error.reason}\n"
            f"Give an example with --input, or its sizes with --shape. {targets.usage(chosen[error.signature].inputs)}"
        ) from None
    interfaces = compiled.interfaces(name, default)
    library.install(compiled, name, interfaces, folder)

    def described(ends: Sequence[End]) -> list[Report]:
        return [{"name": end.name, "dtype": end.dtype.name, "shape": end.shape} for end in ends]

    functions = [
        {
            "signature": signature,
            "function": function,
            "inputs": described(taken),
            "outputs": described(given),
            "left_out": compiled.left_out(number),
        }
        for number, (signature, function, taken, given) in enumerate(interfaces)
    ]
    shared = folder / f"lib/lib{name}.so"
    return {
        "name": name,
        "library": str(shared),
        "bytes": shared.stat().st_size,
        "instruction_sets": list(compiled.covers),
        "functions": functions,
    }


def render(found: Report) -> None:
    lib = Path(found["library"]).parent
    line(f"Built {found['library']} ({size_text(found['bytes'])}) for {listing(found['instruction_sets'])}.")
    for each in found["functions"]:
        line(f"{each['function']} runs {each['signature']}")
        for role in ("inputs", "outputs"):
            for number, end in enumerate(each[role]):
                line(f"  {role}[{number}] {end['name']}: {end['dtype']} {shape_text(end['shape'])}")
        for shapes in each["left_out"]:
            given = listing([f"{name} {shape_text(shape)}" for name, shape in shapes.items()])
            line(f"  It has no code for some shapes, such as {given}. Name those that you need with --shape.")
    line(shlex.join(["cc", "app.c", f"-I{lib.parent}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", f"-l{found['name']}"]))
