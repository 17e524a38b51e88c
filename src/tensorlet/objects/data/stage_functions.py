"""Tracing the functions that are given to a dataset's stages."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core.tensors import Tensor, TensorSpec
from tensorlet.objects import nest
from tensorlet.objects.autograph.conversion import convert_unless_disabled
from tensorlet.objects.concrete import form_of
from tensorlet.objects.data.elements import ElementLayout, as_value, leaves_like, map_leaves, specs_of
from tensorlet.objects.tracing.traces import trace

_PARAMETERS = inspect.Signature([inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)])


class StageFunction:
    """`function`, traced for elements of a `layout`. A plain tuple is spread over its parameters.

    It takes flat tensors and then `captured`, and gives those of its `result`.
    """

    result: ElementLayout

    def __init__(
        self, function: Any, layout: ElementLayout, stage: str, convert: bool = True, batched: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(f"The function of `{stage}` must be callable, but is {function!r}.")
        called = convert_unless_disabled(function) if convert else function

        def flat(*tensors: Tensor) -> list[Tensor]:
            element = layout.decode(tensors)
            result = called(*element) if type(element) is tuple else called(element)
            try:
                values = map_leaves(as_value, tuple(result) if isinstance(result, list) else result)
            except (TypeError, ValueError) as error:
                raise TypeError(f"Unsupported return value from the function of `{stage}`: {error}") from error
            self.result = ElementLayout(specs_of(values))
            return self.result.encode(nest.flatten(values), batched)

        specs = [TensorSpec(spec.shape, spec.dtype) for spec in layout.flat]
        concrete = trace(flat, f"Dataset_{stage}", (specs, {}), _PARAMETERS)
        self.form, self.captured = form_of(concrete), concrete.captured_inputs

    def require(self, spec: TensorSpec, what: str) -> StageFunction:
        if not (isinstance(self.result.spec, TensorSpec) and spec.is_compatible_with(self.result.spec)):
            raise ValueError(f"`{what}` must return a scalar {spec.dtype.name} tensor, not {self.result.spec}.")
        return self


def with_state(
    function: Callable[..., Any], initial: Any, layout: ElementLayout, stage: str, has_output: bool
) -> tuple[StageFunction, ElementLayout, Sequence[Tensor]]:
    """As `with_layout`, and then the flat initial state."""
    state, tensors = ElementLayout.of(initial)
    return *with_layout(function, state, layout, stage, has_output), tensors


def with_layout(
    function: Callable[..., Any], state: ElementLayout, layout: ElementLayout, stage: str, has_output: bool
) -> tuple[StageFunction, ElementLayout]:
    """Traces `function(state, element)` until the state's layout also fits the new state; with that layout.

    The function gives the new state, or if it `has_output`, a pair that starts with it.
    """
    while True:
        traced = StageFunction(function, ElementLayout((state.spec, layout.spec)), stage)
        new = traced.result.spec
        if has_output and not (isinstance(new, tuple) and len(new) == 2):
            raise TypeError(f"The function of `{stage}` must return a pair of the new state and an element, not {new}.")
        try:
            after = nest.pack_sequence_as(state.spec, leaves_like(state.spec, new[0] if has_output else new))
            wider = state.common(ElementLayout(after))
        except (TypeError, ValueError) as error:
            raise TypeError(f"The new state of `{stage}` must have the types of the initial state. {error}") from None
        if wider.leaves == state.leaves:
            return traced, state
        state = wider
