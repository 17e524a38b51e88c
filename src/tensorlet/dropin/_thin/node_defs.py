"""Adding a NodeDef to a graph, as tf-keras does for the ops in models that TensorFlow 2.3 and earlier saved."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import tensorlet as tf
from tensorlet.core.dispatch import dispatch
from tensorlet.graph import attr_values


def create_c_op(graph: Any, node_def: Any, inputs: Sequence[Any], control_inputs: Sequence[Any]) -> SimpleNamespace:
    """Gives what tf-keras asks of the operation. Its attrs are not listed, since they only go to `record_gradient`."""
    attrs = {key: attr_values.decode(value, None, {}) for key, value in node_def.attr.items() if key[:1] != "_"}
    with graph.as_default(), tf.control_dependencies(control_inputs):
        outputs = dispatch(node_def.op, inputs, attrs, node_def.name.rpartition("/")[2])
    op_def = SimpleNamespace(name=node_def.op, attr=())
    return SimpleNamespace(inputs=inputs, outputs=outputs, op_def=op_def, _control_flow_post_processing=lambda: None)


def record_gradient(op_name: str, inputs: Any, attrs: Any, outputs: Any) -> None:
    """Tapes have seen the op already."""
