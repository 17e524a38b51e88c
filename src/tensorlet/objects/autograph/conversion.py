"""Which functions are converted. Each is converted when traced code first calls it, and once for its code object."""

from __future__ import annotations

import ast
import dis
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from tensorlet.base.caches import Bounded
from tensorlet.core.dispatch import state
from tensorlet.objects.autograph import status
from tensorlet.objects.autograph.status import Conversion, thread, under

_PACKAGES = (
    "PIL absl ipdb jax jaxlib keras matplotlib ml_dtypes mock numpy pandas scipy tensorflow tensorflow_datasets "
    "tensorflow_probability tensorlet tf_keras"
)
_LIBRARIES = sys.stdlib_module_names.union(_PACKAGES.split())
"""Packages whose functions are only converted if they are themselves given to `tf.function`."""
_MAY_CHANGE = bytes(
    number
    for name, number in dis.opmap.items()
    if number < 256 and any(part in name for part in ("CALL", "JUMP", "FOR_ITER", "NOT", "MAKE_FUNCTION"))
)
"""Conversion changes nothing in code that has none of these instructions."""
_UNDER = under(status.DISABLED, print).__code__
_converted: Bounded[tuple[CodeType, str], tuple[CodeType, dict[str, CellType]] | None] = Bounded(4096)


def _rewritten(function: FunctionType) -> tuple[Any, Any] | None:
    """The new syntax tree and its sites, or None without the source."""
    from tensorlet.objects.autograph import rewriting, sources

    code = function.__code__
    if (node := sources.definition_of(code, function.__globals__)) is None:
        return None
    classes = [name for name in code.co_qualname.replace(".<locals>", ">").split(".")[:-1] if not name.endswith(">")]
    rewriter = rewriting.Rewriter(classes[-1] if classes else "")
    return rewriter.visit(node), rewriter.sites


def _convert_code(function: FunctionType) -> tuple[CodeType, dict[str, CellType]] | None:
    code = function.__code__
    instructions = code.co_code[::2]
    if instructions.translate(None, _MAY_CHANGE) == instructions or code is _UNDER:
        return None
    if any(name.startswith("ag__") for name in code.co_freevars):  # it was defined in converted code
        return None
    from tensorlet.objects.autograph import operators, rewriting, sources

    try:
        if (found := _rewritten(function)) is None:
            return None
        added = {rewriting.OPERATORS: operators, rewriting.CALL: callee, rewriting.SITES: found[1]}
        return sources.compiled(found[0], code, [*added]), {name: CellType(x) for name, x in added.items()}
    except (SyntaxError, RecursionError):  # blocks are nested too deeply for Python
        return None


def _convert_function(function: FunctionType) -> FunctionType:
    code = function.__code__
    key = code, code.co_filename
    if (found := _converted[key] if key in _converted else _converted.add(key, _convert_code(function))) is None:
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or ()), **found[1])
    closure = tuple(cells[name] for name in found[0].co_freevars)
    result = FunctionType(found[0], function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _package(module: Any) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _convert(function: Any, libraries: frozenset[str]) -> Any:
    """A library's wrapper of the user's function counts as the user's, so that the function is reached through it."""
    kind = type(function)
    if kind is FunctionType:
        skipped = (
            _package(function.__module__) in libraries and _package(function.__globals__.get("__name__")) in libraries
        )
        return function if skipped else _convert_function(function)
    if kind is partial:
        inner = _convert(function.func, libraries)
        return function if inner is function.func else partial(inner, *function.args, **function.keywords)
    if kind is MethodType:
        inner, owner = function.__func__, function.__self__
    else:
        inner, owner = (
            next((vars(base)["__call__"] for base in kind.__mro__ if "__call__" in vars(base)), None),
            function,
        )
    converted = _convert(inner, libraries) if type(inner) is FunctionType and not isinstance(function, type) else inner
    return function if converted is inner else MethodType(converted, owner)


@cache
def _overloads() -> dict[int, Callable[..., Any]]:
    from tensorlet.objects.autograph.builtin_functions import OVERLOADS

    return OVERLOADS


def callee(function: Any) -> Any:
    """What converted code calls in place of a function."""
    if state.graph is None:
        return function
    if function is status.set_loop_options:
        raise ValueError("set_loop_options must be the first statement of its loop, and be called by that name.")
    if overload := _overloads().get(id(function)):
        return overload
    return function if thread.conversion.enabled is False else _convert(function, _LIBRARIES)


def for_tracing(function: Callable[..., Any], conversion: Conversion) -> Callable[..., Any]:
    """What `tf.function` traces."""
    return under(conversion, _convert(function, frozenset({"tensorlet"})) if conversion.enabled else function)


def tf_convert(
    f: Callable[..., Any], ctx: Conversion, convert_by_default: bool = True, user_requested: bool = False
) -> Callable[..., Any]:
    """For code that calls the user's functions but is not converted itself. `ctx` is from `control_status_ctx`."""
    if (ctx.enabled is None and not convert_by_default) or (ctx.enabled is False and ctx == thread.conversion):
        return f
    ctx = ctx._replace(enabled=ctx.enabled is not False)

    def call(*args: Any, **kwargs: Any) -> Any:
        if state.graph is None:
            return f(*args, **kwargs)
        function = for_tracing(f, ctx) if user_requested or not ctx.enabled else under(ctx, _convert(f, _LIBRARIES))
        return function(*args, **kwargs)

    return wraps(f, updated=())(call)


def convert_unless_disabled(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf_convert(function, thread.conversion)


def convert_if_enabled(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf_convert(function, thread.conversion, convert_by_default=False)


def _require_source(entity: Any) -> Any:
    function = getattr(entity, "__func__", entity)
    if not isinstance(function, FunctionType):
        raise ValueError(f"AutoGraph converts functions, not {entity!r}. For a tf.function, pass its python_function.")
    if (found := _rewritten(function)) is None:
        raise ValueError(f"AutoGraph cannot convert {entity!r}: its source is not available, or has been edited.")
    return found[0]


def to_graph(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> Callable[..., Any]:
    """The converted function. With `recursive`, the functions that it calls are converted too."""
    _require_source(entity)
    function = getattr(entity, "__func__", entity)
    conversion = status.enabled_with(experimental_optional_features)._replace(enabled=recursive)
    return wraps(function)(under(conversion, _convert_function(function)))


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The source of the converted function, for reading."""
    node = _require_source(entity)
    node.decorator_list = []
    return ast.unparse(node)
