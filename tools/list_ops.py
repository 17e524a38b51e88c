"""Regenerates `ops/index.txt` and `docs/reference/ops.md`. Usage: `python -m tools.list_ops`."""

import subprocess
import sys
from collections import defaultdict
from functools import partial
from importlib import import_module
from pathlib import Path
from textwrap import fill

import tensorlet.objects.gradients.functional_gradients  # noqa: F401  (registers them)
from tensorlet.core import dtypes, gradients, kernels, registry
from tensorlet.core.signatures import signature
from tensorlet.ops import INDEX
from tests.ops.records import DEPARTURES, RECORDS

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/ops.md"
MAX_LISTED = 8
DTYPES = {value for value in vars(dtypes).values() if isinstance(value, dtypes.DType)}
INTRODUCTION = """# Ops

Tensorlet runs {total} ops of TensorFlow, TensorFlow Text and decision forests. `tensorlet check MODEL` lists whatever a
model needs and Tensorlet lacks. Each section below has up to three lists:

- **Compiled** ops, {compiled} in all, can become native code. Such an op still runs on NumPy for some types and
  attrs, and `tensorlet explain` then says why.
- **Host** ops [always run on NumPy](../guides/python.md#what-happens-on-the-first-call).
- **Gradients** names the ops that can be differentiated, {derived} in all. A gradient stops at an op that TensorFlow
  marks as not differentiable, such as a comparison or rounding. At any other op that has none, it is a `LookupError`.

Gradients follow TensorFlow's conventions, such as those for ties. Where TensorFlow's gradient is wrong, Tensorlet
follows the mathematics. Complex gradients of the second order may differ from TensorFlow's for that reason too.

The tests compare every op with TensorFlow, in each float, integer, bool and string dtype that TensorFlow's CPU kernel
takes. The tables give the exceptions, and the known differences from TensorFlow. An attr value that is not implemented
is an `UnimplementedError`.

`python -m tools.list_ops` writes this page. See [Adding an op](../internals/adding-an-op.md).
"""


def test_modules():
    names = sorted(f"tests.ops.{path.parent.name}.{path.stem}" for path in (ROOT / "tests/ops").glob("*/test_*.py"))
    return {name: import_module(name) for name in names}


def records():
    test_modules()
    return RECORDS


def family(op):
    kernel = op.kernel
    while isinstance(kernel, partial):
        kernel = kernel.func
    return kernel.__module__


def shown(value):
    return f"`{getattr(value, 'name', None) or repr(value)}`"


def limit(name, attr, values):
    def names(values):
        return ", ".join(sorted(map(shown, values)))

    if len(values) <= MAX_LISTED:
        return f"`{name}` must be {'one of ' * (len(values) > 1)}{names(values)}."
    if "type" in attr.type:
        return f"`{name}` cannot be {names(DTYPES - set(values))}."
    return f"`{name}` must be one of {len(values)} values; `tensorlet check` reports any other."


def departures(op):
    """A sentence for each thing that the op lacks."""
    if op.lacks:
        yield op.lacks[0].upper() + op.lacks[1:].rstrip(".") + "."
    attrs = signature(op.name).attrs
    defaults = {name: attr.default for name, attr in attrs.items() if attr.has_default}
    for name in op.limits:  # values that pass, so that only the attr being tried can fall short
        defaults[name] = () if attrs[name].type == "list(type)" else next(iter(op.limits[name]))
    for name, attr in attrs.items():
        if name in op.limits:
            yield limit(name, attr, op.limits[name])
        elif attr.has_default and kernels.shortfalls(op.name, defaults | {name: object()}):
            yield f"`{name}` must keep its default, {shown(attr.default)}."
    yield from (why.rstrip(".") + "." for why in DEPARTURES.get(op.name, ()))
    reasons = defaultdict(list)
    for dtype, reason in RECORDS[op.name].untestable.items() if op.name in RECORDS else ():
        reasons[reason].append(f"`{dtype}`")
    for reason, names in reasons.items():
        which = ", ".join(names) if len(names) <= MAX_LISTED else "several dtypes"
        yield f"Some uses of {which} are not compared: {reason.rstrip('.')}."


def differentiable(op):
    return getattr(gradients.find(op.name), "rule", None) is not None


def is_host(op):
    return op.host and op.name not in registry.TRACED


def listed(ops):
    return ", ".join(f"`{op.name}`" for op in ops)


def section(module, ops):
    parts = ["## " + ": ".join(module.split(".")[2:]).replace("_", " ").capitalize()]
    for title, host in (("Compiled", False), ("Host", True)):
        if chosen := [op for op in ops if is_host(op) == host]:
            parts.append(fill(f"{title}: {listed(chosen)}", 120))
    if chosen := [op for op in ops if differentiable(op)]:
        parts.append(fill(f"Gradients: {'all' if chosen == ops else listed(chosen)}", 120))
    groups = defaultdict(list)
    for op in ops:
        groups[" ".join(departures(op))].append(op)
    if rows := [f"| {listed(group)} | {text} |" for text, group in groups.items() if text]:
        parts.append("\n".join(["| op | how it differs from TensorFlow |", "|---|---|", *rows]))
    return "\n\n".join(parts) + "\n"


def page():
    records()
    ops, families = registry.all_ops(), defaultdict(list)
    for name in sorted(ops):
        families[family(ops[name])].append(ops[name])
    compiled, derived = sum(not is_host(op) for op in ops.values()), sum(map(differentiable, ops.values()))
    head = INTRODUCTION.format(total=len(ops), compiled=compiled, derived=derived)
    return "\n".join([head, *(section(module, families[module]) for module in sorted(families))])


def index():
    return subprocess.check_output([sys.executable, "-m", "tools.index_ops"], cwd=ROOT, text=True)


if __name__ == "__main__":
    Path(INDEX).write_text(index(), encoding="ascii", newline="\n")
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
    print(f"Wrote {PAGE}", file=sys.stderr)
