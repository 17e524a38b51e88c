"""What converted code calls, under the name `ag__`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tensorlet.core.raw import ops
from tensorlet.objects.autograph.branches import branch, choose, guard
from tensorlet.objects.autograph.frames import Activation, Finally, Unwinding
from tensorlet.objects.autograph.loops import For, PythonLoop, While
from tensorlet.objects.autograph.staged_loops import LoopOptions
from tensorlet.objects.autograph.values import condition, is_symbolic
from tensorlet.objects.graphs.symbolic import located

__all__ = ["Activation", "Finally", "For", "LoopOptions", "PythonLoop", "Unwinding", "While", "branch", "guard"]


def and_(left: Any, right: Callable[[], Any]) -> Any:
    if not is_symbolic(left):
        return left and right()
    both = choose(left := condition(left, "`and`"), right, lambda: False, "`and`")
    return both if both is left or both is False else ops.LogicalAnd(left, both)  # where a gradient finds `i < n`


def or_(left: Any, right: Callable[[], Any]) -> Any:
    return choose(left, lambda: True, right, "`or`") if is_symbolic(left) else left or right()


def not_(value: Any) -> Any:
    return ops.LogicalNot(value) if is_symbolic(value) else not value


def if_else(test: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if is_symbolic(test):
        return choose(test, if_true, if_false, "a conditional expression")
    return if_true() if test else if_false()


def asserted(test: Any, message: Callable[[], Any]) -> Any:
    """What Python's `assert` is to check. A tensor is checked when the graph runs."""
    if not is_symbolic(test):
        return test
    given = message()
    data = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    ops.Assert(condition(test, "an assert statement"), [located("assert"), *data])
    return True


def own_names(variables: Mapping[str, Any]) -> dict[str, Any]:
    """`locals()`, without the names that conversion adds."""
    return {name: value for name, value in variables.items() if not name.startswith("ag__")}
