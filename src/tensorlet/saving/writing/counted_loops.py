"""Gives exported loops the form that TensorFlow assumes when it differentiates them.

Their first two variables must be the number of iterations so far, and the limit on it, which is -1 for none.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.formats import messages
from tensorlet.graph import attr_values
from tensorlet.graph.exporting import Names
from tensorlet.ops.control.functional import LOOPS

_INT32 = dtypes.int32.as_datatype_enum


def count_loops(functions: Sequence[Any]) -> None:
    """Changes FunctionDefs in place. A loop's condition and body must be among them, and serve only loops."""
    by_name = {function.signature.name: function for function in functions}
    roles: dict[str, str] = {}
    for function in functions:
        loops = [node for node in function.node_def if node.op in LOOPS]
        roles |= {node.attr[role].func.name: role for node in loops for role in ("cond", "body")}
        if loops:
            _extend_nodes(function, loops)
    for name, role in roles.items():
        _extend_function(by_name[name], role == "body")


def _names(function: Any) -> Names:
    parts = function.node_def, function.signature.input_arg, function.signature.output_arg
    return Names(item.name for part in parts for item in part)


def _add_node(function: Any, name: str, op: str, *inputs: str, **attrs: Any) -> str:
    node = function.node_def.add(name=name, op=op, input=inputs)
    for key, value in attrs.items():
        attr_values.encode(value, node.attr[key])
    return name


def _constant(function: Any, name: str, value: int) -> str:
    return _add_node(function, name, "Const", value=np.array(value, np.int32), dtype=dtypes.int32) + ":output:0"


def _extend_nodes(function: Any, loops: Sequence[Any]) -> None:
    names, shifted = _names(function), {node.name for node in loops}

    def moved(text: str) -> str:
        found = re.fullmatch(r"(.+):output:(\d+)", text)
        return f"{found[1]}:output:{int(found[2]) + 2}" if found and found[1] in shifted else text

    for node in function.node_def:
        node.input[:] = [*map(moved, node.input)]
    for key in list(function.ret):
        function.ret[key] = moved(function.ret[key])
    first = [_constant(function, names.unique(name), value) for name, value in (("loop_start", 0), ("no_limit", -1))]
    for node in loops:
        node.input[:] = [*first, *node.input]
        node.attr["T"].list.type[:] = [_INT32, _INT32, *node.attr["T"].list.type]
        if shapes := node.attr["output_shapes"].list.shape:
            shapes.insert(0, type(shapes[0])())
            shapes.insert(0, type(shapes[0])())


def _extend_function(function: Any, is_body: bool) -> None:
    names, signature = _names(function), function.signature
    counter, limit = names.unique("loop_counter"), names.unique("maximum_iterations")
    described = {index + 2: attrs.SerializeToString() for index, attrs in function.arg_attr.items()}
    function.ClearField("arg_attr")
    for index, attrs in described.items():
        function.arg_attr[index].MergeFromString(attrs)
    for index, name in enumerate((counter, limit)):
        signature.input_arg.insert(index, messages.OpDef.ArgDef(name=name, type=_INT32))
        function.arg_attr[index].attr["_output_shapes"].list.shape.add()
    if is_body:
        one = _constant(function, names.unique("loop_step"), 1)
        following = _add_node(function, names.unique("next_count"), "AddV2", counter, one, T=dtypes.int32) + ":z:0"
        for index, source in enumerate((following, limit)):
            signature.output_arg.insert(
                index, messages.OpDef.ArgDef(name=(name := names.unique("counted")), type=_INT32)
            )
            function.ret[name] = source
