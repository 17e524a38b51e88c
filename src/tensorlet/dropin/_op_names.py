"""Which of Tensorlet's functions can be a layer of tf-keras, and which of a function's names such a layer takes."""

from __future__ import annotations

from importlib import import_module
from types import FunctionType
from typing import Any

_OPERATORS = "tensorlet.dropin._thin.operators"
_HOMES = ("tensorlet.tf_functions.", _OPERATORS)
_ALSO = {
    "case", "cond", "convert_to_tensor", "foldl", "foldr", "numpy_function", "py_function", "scan", "tuple", "where",
}  # fmt: skip
_QUESTIONS = {
    "executing_eagerly", "get_static_value", "inside_function", "is_numeric_tensor", "is_symbolic_tensor", "is_tensor",
    "make_ndarray", "make_tensor_proto", "type_spec_from_value",
}  # fmt: skip
_PREFERRED = ("debugging.", "strings.", "io.", "math.", "linalg.", "dtypes.", "nn.", "")
"""A function that is in several modules is called after the first of these that has it."""
_EXCEPTIONS = {
    **{name: name for name in ("cast", "einsum", "eye", "norm", "space_to_batch", "tensordot")},
    **{name: f"nn.{name}" for name in ("log_softmax", "softmax", "softsign")},
    **{name: f"random.{name}" for name in ("fixed_unigram_candidate_sampler", "learned_unigram_candidate_sampler")},
    "floordiv": "math.floordiv",
    "mod": "math.floormod",
}


def find(path: str) -> Any:
    """What Tensorlet has under a public name such as "math.add", or None."""
    found: Any = import_module(_OPERATORS if path.startswith("__operators__.") else "tensorlet")
    for name in path.removeprefix("__operators__.").split("."):
        found = None if name.startswith("_") else getattr(found, name, None)
    return found


def works_on_tensors(value: Any) -> bool:
    if type(value) is not FunctionType:
        return False
    while type(inner := getattr(value, "__wrapped__", None)) is FunctionType:
        value = inner
    home = value.__globals__.get("__name__", "")
    if home.startswith(_HOMES):
        return value.__name__ not in _QUESTIONS and ".distribute." not in home
    return home.startswith("tensorlet.") and value.__name__ in _ALSO


def canonical(function: FunctionType, path: str) -> str:
    """The main name of the function that is at `path`. Version 2's names come before those of `compat.v1`."""
    if path.startswith("__operators__."):
        return path
    names = dict.fromkeys([function.__name__, path.rpartition(".")[2]])
    paths = [_EXCEPTIONS[name] for name in names if name in _EXCEPTIONS]
    paths += [*(module + name for name in names for module in _PREFERRED), path.removeprefix("compat.v1.")]
    if path.startswith("compat.v1."):
        paths += [f"compat.v1.{other}" for other in paths]
    return next((other for other in paths if find(other) is function), path)
