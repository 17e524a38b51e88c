"""Runs a request node by node, without the compiler, and records when each ran."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.core.context import Environment
from tensorlet.core.device_names import LOCAL_CPU
from tensorlet.graph.form import Function, Output
from tensorlet.runtime.plan.instructions import Instruction
from tensorlet.runtime.plan.procedures import Procedure


def run_traced(
    function: Function, environment: Environment, bound: Mapping[Output, Any], values: Sequence[Any], step_stats: Any
) -> list[Any]:
    """Adds to the StepStats an entry for each node that is left after folding. A loop or branch is one entry."""
    function, arguments = replace(function, inputs=[*function.inputs, *bound]), [*values, *bound.values()]
    entries = step_stats.dev_stats.add(device=LOCAL_CPU).node_stats

    def record(name: str, label: str, start: int) -> Any:
        micros = (time.time_ns() - start) // 1000
        times = {"all_start_micros": start // 1000, "op_end_rel_micros": micros, "all_end_rel_micros": micros}
        return entries.add(
            node_name=name, timeline_label=f"{name} = {label}", thread_id=threading.get_native_id(), **times
        )

    def timed(instruction: Instruction, inputs: list[Any]) -> list[Any]:
        node, start = instruction.node, time.time_ns()
        results = instruction(inputs)
        entry = record(instruction.name, f"{node.op}({', '.join(s.node.name for s in node.inputs)})", start)
        for port, (dtype, result) in enumerate(zip(node.dtypes, results)):
            shape = {"dim": [{"size": size} for size in result.shape]} if isinstance(result, np.ndarray) else {}
            entry.output.add(slot=port, tensor_description={"dtype": dtype.as_datatype_enum, "shape": shape})
        return results

    procedure, start = Procedure(function, {}, environment).prepared(), time.time_ns()
    with np.errstate(all="ignore"):
        results = procedure.op_by_op(arguments, timed)
    if procedure.dead_tokens is not None:
        record(function.name, "Graph()", start)
    return results
