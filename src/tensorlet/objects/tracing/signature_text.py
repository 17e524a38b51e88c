"""The signature of a concrete function, laid out as TensorFlow prints it."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.core.type_specs import TypeSpec
from tensorlet.objects import nest


def _type_text(value: Any, parameter: str = "") -> str:
    """A spec's name is left out if it only repeats that of its parameter."""
    if type(value) is TensorSpec and value.name == parameter:
        value = TensorSpec(value.shape, value.dtype)
    if isinstance(value, TypeSpec):
        return repr(value)
    if (items := nest.children(value)) is None:
        return "None" if value is None else f"Literal[{value!r}]"
    if isinstance(value, Mapping) or hasattr(value, "_fields"):
        pairs = value.items() if isinstance(value, Mapping) else zip(value._fields, value)
        inside = ", ".join(f"[{key!r}, {_type_text(item)}]" for key, item in pairs)
    else:
        inside = ", ".join(map(_type_text, items))
    name = "Dict" if isinstance(value, Mapping) else type(value).__name__
    return f"{name[0].upper()}{name[1:]}[{inside}]"


def signature_text(
    parameters: inspect.Signature | None,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    results: Any,
    captures: Sequence[Tensor],
    verbose: bool,
    is_loaded: bool = True,
) -> str:
    known = [p for p in (parameters.parameters.values() if parameters else ()) if p.kind <= p.POSITIONAL_OR_KEYWORD]
    listed = [(p.name, p.kind.name, x) for p, x in zip(known, args)]
    listed += [(f"args_{n}", "POSITIONAL_ONLY", x) for n, x in enumerate(args[len(known) :])]
    listed += [(name, "KEYWORD_ONLY", x) for name, x in kwargs.items()]
    listed = [(name, kind, _type_text(x, "" if is_loaded else name)) for name, kind, x in listed]
    if not verbose:
        return f"({', '.join(f'{name}: {text}' for name, _, text in listed)}) -> {_type_text(results)}"
    sections = {
        "Input Parameters": [f"{name} ({kind}): {text}" for name, kind, text in listed],
        "Output Type": [_type_text(results)],
        "Captures": [f"{id(x)}: {TensorSpec(x.shape, x.dtype)!r}" for x in captures],
    }
    return "\n".join("\n  ".join([f"{title}:", *(lines or ["None"])]) for title, lines in sections.items())
