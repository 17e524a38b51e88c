"""Turns `--input` and `--shape` options into arrays for a target's inputs."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tensorlet import filesystem
from tensorlet.base import errors
from tensorlet.cli import files
from tensorlet.cli.targets import dimensions, usage
from tensorlet.cli.terminal import CommandError, Report, describe, line, listing, shape_text
from tensorlet.core import dtypes
from tensorlet.core.tensors import TensorSpec, to_array
from tensorlet.saving.readying import made_up
from tensorlet.saving.targets import SignatureTarget, Target

MADE_UP_EXTENT = 64
"""The size of an open axis other than the first."""
MAX_MADE_UP_ELEMENTS = 2**30
_STARTS_AS_JSON = re.compile(r'\s*[\[{"]')
_SCALAR = re.compile(r"\s*(-?\d+(\.\d+)?([eE][-+]?\d+)?|true|false|NaN|-?Infinity)\s*")


def read(target: Target, options: Sequence[str]) -> dict[str, np.ndarray]:
    values: dict[str, np.ndarray] = {}
    for option in options:
        for name, value in _read_option(target, option).items():
            name, spec = _find(target, name)
            if name in values:
                raise CommandError(f"The input {name!r} is given twice.")
            values[name] = _to_input(name, spec, value)
    return values


def _find(target: Target, name: str) -> tuple[str, TensorSpec]:
    if (found := target.find_input(name)) is None:
        raise CommandError(f"There is no input {name!r}. {usage(target.inputs)}")
    return found


def _split(target: Target, option: str) -> tuple[str | None, str]:
    """An option's name, if it has one, and its value. Either may hold an equals sign."""
    signs = [sign.start() for sign in re.finditer("=", option[:1000])]
    for place in signs:
        if target.find_input(option[:place].strip()):
            return option[:place].strip(), option[place + 1 :]
    if not signs or _STARTS_AS_JSON.match(option) or os.path.exists(option):
        return None, option
    return option[: signs[0]], option[signs[0] + 1 :]


def _read_option(target: Target, option: str) -> dict[str, Any]:
    name, text = _split(target, option)
    only = next(iter(target.inputs)) if len(target.inputs) == 1 else None
    value = _read_value(text, _find(target, name)[1] if name is not None else target.inputs.get(only or ""))
    if name is None and isinstance(value, dict) and list(value) != ["arr_0"]:  # the name numpy.savez gives by default
        return value
    name = only if name is None else name
    if name is None:
        raise CommandError(f"Say which input {text[:80]} is for, as in --input NAME=VALUE. {usage(target.inputs)}")
    if not isinstance(value, dict):
        return {name: value}
    keys = [key for key in value if len(value) == 1 or target.find_input(key) == target.find_input(name)]
    if len(keys) != 1:
        raise CommandError(
            f"{text[:80]} has nothing named {name!r}. It holds: {listing(list(value))}. "
            f"Choose one with --input '{name}=FILE[KEY]'."
        )
    return {name: value[keys[0]]}


def _read_value(text: str, spec: TensorSpec | None) -> Any:
    keyed = re.fullmatch(r"(.+?\.(?:npz|json))\[(.+)\]", text, re.IGNORECASE)
    if _STARTS_AS_JSON.match(text) and not (text.lower().endswith(files.SUFFIXES) and os.path.exists(text)):
        return files.parse_json(text, f"The value {text[:80]}")
    if keyed:
        path, key = keyed.groups()
        held = files.read_value(os.path.expanduser(path))
        if not isinstance(held, dict) or key not in held:
            offered = listing(list(held)) if isinstance(held, dict) else "one unnamed value"
            raise CommandError(f"{path} has nothing named {key!r}. It holds: {offered}.")
        return held[key]
    path = os.path.expanduser(text)  # Not every shell does this after an equals sign.
    if text == "-" or text.lower().endswith(files.SUFFIXES):
        return files.read_value(path)
    if spec is not None and spec.dtype is dtypes.string:
        string = files.read_bytes(os.path.expanduser(text[1:])) if text.startswith("@") else os.fsencode(text)
        return np.array(string, object).reshape((1,) * (spec.shape.rank or 0))
    if _SCALAR.fullmatch(text):
        return files.parse_json(text, f"The value {text[:80]}")
    if not text or not filesystem.for_path(path).exists(path):
        raise CommandError(f"{text[:200]!r} is neither a file that exists nor JSON, such as 0.5, true or [[1, 2]].")
    return files.read_value(path)


def _whole_numbers(value: Any) -> Any:
    """JSON has one type of number, so 3.0 is as good an integer as 3, where a float holds it exactly."""
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _to_input(name: str, spec: TensorSpec, value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray) and spec.dtype is dtypes.bfloat16 and value.dtype == np.dtype("V2"):
        value = value.view(spec.dtype.storage)  # numpy.save records no more of bfloat16 than its size.
    try:
        array = to_array(_whole_numbers(value) if spec.dtype.is_integer else value, spec.dtype)
        if not spec.shape.is_compatible_with(array.shape):
            batch = spec.shape.is_compatible_with((1, *array.shape))
            hint = " Add a first axis of size 1 to make it a batch." if batch else ""
            raise ValueError(f"The value given has shape {shape_text(array.shape)}.{hint}")
    except (TypeError, ValueError) as error:
        shape = "" if spec.shape.rank is None else f" of shape {shape_text(dimensions(spec))}"
        raise CommandError(f"The input {name!r} must be {spec.dtype.name}{shape}. {error}") from None
    return array


def _make_up(name: str, spec: TensorSpec, shape: Sequence[int] | None) -> np.ndarray:
    if shape is None:
        sizes = enumerate(dimensions(spec) or [])
        shape = [(MADE_UP_EXTENT if axis else 1) if size is None else size for axis, size in sizes]
    if math.prod(shape) > MAX_MADE_UP_ELEMENTS or not spec.dtype.is_numpy_compatible:
        raise CommandError(
            f"Cannot make up {spec.dtype.name} {shape_text(shape)} for the input {name!r}; the limit is "
            f"{MAX_MADE_UP_ELEMENTS:,} numbers or strings."
        )
    return _to_input(name, spec, made_up(spec.dtype, shape))


def read_given(target: Target, options: Sequence[str], shapes: Sequence[str]) -> dict[str, np.ndarray]:
    """A value for each input that an option names."""
    return _with_shapes(target, read(target, options), shapes)


def _with_shapes(target: Target, given: Mapping[str, np.ndarray], shapes: Sequence[str]) -> dict[str, np.ndarray]:
    values = dict(given)
    for option in shapes:
        name, sign, sizes = option.rpartition("=")
        if not sign and len(target.inputs) == 1:
            (name,) = target.inputs
        parts = re.findall(r"[^,x\s()\[\]]+", sizes)
        if not name or not all(part.isdecimal() for part in parts):
            raise CommandError(f"--shape takes a name and sizes, as in x=8,224,224,3, not {option!r}.")
        name, spec = _find(target, name)
        if name in values:
            raise CommandError(f"The input {name!r} is given twice.")
        values[name] = _make_up(name, spec, [int(part) for part in parts])
    return values


def read_or_make_up(
    target: Target, options: Sequence[str], shapes: Sequence[str]
) -> tuple[dict[str, np.ndarray], Report]:
    """A value for every input that the target needs, and a description of each."""
    values = _with_shapes(target, given := read(target, options), shapes)
    computed = target.computed_inputs() if isinstance(target, SignatureTarget) else ()
    values |= {name: _make_up(name, spec, None) for name, spec in target.needed_inputs([*values, *computed]).items()}
    described = {
        name: {"dtype": _find(target, name)[1].dtype.name, "shape": list(array.shape), "made_up": name not in given}
        for name, array in values.items()
    }
    return values, described


@contextmanager
def doubting_made_up(described: Mapping[str, Report]) -> Iterator[None]:
    """Adds to an error from the model that it may be the fault of the inputs that were made up."""
    try:
        yield
    except errors.InvalidArgumentError as error:
        made_up = [f"{name} {shape_text(facts['shape'])}" for name, facts in described.items() if facts["made_up"]]
        if not made_up:
            raise
        advice = f"These inputs were made up: {listing(made_up)}. Give real ones with --input, or sizes with --shape."
        raise CommandError(f"{describe(error)}\n{advice}") from error


def render(described: Mapping[str, Report]) -> None:
    for name, facts in described.items():
        line(f"Input {name}: {facts['dtype']} {shape_text(facts['shape'])}{', made up' if facts['made_up'] else ''}")
