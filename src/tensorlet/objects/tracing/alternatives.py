"""Second implementations of a function, such as the one for cuDNN that tf-keras gives each recurrent layer.

TensorFlow's optimiser may swap such a trace in for the one that is called. Tensorlet runs the one that is called.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any


def is_alternative(attributes: Mapping[str, Any] | None) -> bool:
    return attributes is not None and "api_implements" in attributes and attributes.get("api_preferred_device") == "GPU"


class DeferredTrace:
    """A concrete function that is not traced just to be offered to a graph."""

    def __init__(self, trace: Callable[[], Any]) -> None:
        self._trace = cache(trace)

    def add_to_graph(self, g: Any = None) -> None:
        """No graph would use it."""

    add_gradient_functions_to_graph = add_to_graph

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._trace()(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_trace"](), name)
