"""Users' gradients for op types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorlet.ops  # noqa: F401  (registers the built-in ones)
from tensorlet.core import gradients
from tensorlet.core.gradients import Applied
from tensorlet.core.signatures import as_bytes


class RegisterGradient:
    """Decorates `rule(op, *gradients)`, as the gradient of an op type or a name for `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError("op_type must be a string")
        self._op_type = op_type

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        gradients.find(self._op_type)  # so that a built-in one is seen to be there already
        gradients.gradient(self._op_type, sparse=True)(lambda op, *given: f(_AppliedOp(op), *given))
        return f


def no_gradient(op_type: str) -> None:
    """Says that gradients stop at ops of this type."""
    gradients.find(op_type)
    gradients.not_differentiable(op_type)


class _AppliedOp:
    """An applied op, as TensorFlow's gradient functions expect it."""

    def __init__(self, op: Applied) -> None:
        self.type, self.inputs, self.outputs, self._attrs = op.type, list(op.inputs), list(op.outputs), op.attrs
        self.name = op.outputs[0].op.name if hasattr(op.outputs[0], "op") else op.type

    def get_attr(self, name: str) -> Any:
        if name not in self._attrs:
            raise ValueError(f"Operation {self.name!r} has no attr named {name!r}.")
        value = self._attrs[name]
        items = [as_bytes(x) if isinstance(x, str) else x for x in (value if isinstance(value, tuple) else [value])]
        return items if isinstance(value, tuple) else items[0]
