"""Ops that call Python. The function travels inside the `token` attr, so no file can name one."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from tensorlet.base import errors
from tensorlet.core.context import Context
from tensorlet.core.gradients import Applied, Gradients, gradient, not_differentiable
from tensorlet.core.registry import host_op
from tensorlet.ops.random.philox import own_streams
from tensorlet.ops.rules import unknown

_TRANSLATED = (
    (ValueError | TypeError, errors.InvalidArgumentError),
    (StopIteration, errors.OutOfRangeError),
    (MemoryError, errors.ResourceExhaustedError),
    (NotImplementedError, errors.UnimplementedError),
    (Exception, errors.UnknownError),
)


_numbers = itertools.count()


class Token(str):
    """A unique name, with the function from the op's input values to its output values, and its gradient's rule."""

    function: Callable[[Sequence[Any]], list[Any]]
    rule: Callable[..., Gradients]
    number: int
    """How many were made before it, which unlike its name is the same in each run of a program."""

    @classmethod
    def of(cls, function: Callable[[Sequence[Any]], list[Any]]) -> Token:
        token = cls(f"pyfunc_{uuid.uuid4().hex}")
        token.function, token.number = function, next(_numbers)
        return token


class _Tokens(Collection[str]):
    """All `Token`s, so that a model which names a function of the process that saved it is refused before it runs."""

    def __contains__(self, value: object) -> bool:
        return isinstance(value, Token)

    def __iter__(self) -> Iterator[str]:
        yield Token("made by py_function or numpy_function")

    def __len__(self) -> int:
        return 1


@host_op(
    "PyFunc",
    "PyFuncStateless",
    "EagerPyFunc",
    shape=unknown,
    ignores=["is_async"],
    limits={"token": _Tokens()},
)
def call_python(context: Context, inputs: list[Any], *, token: Token) -> list[Any]:
    streams = own_streams.set(None)
    try:
        return token.function(inputs)
    except errors.OpError:
        raise
    except Exception as error:
        kind = next(translated for caught, translated in _TRANSLATED if isinstance(error, caught))
        raise kind(None, None, f"{type(error).__name__}: {error}") from error
    finally:
        own_streams.reset(streams)


@gradient("EagerPyFunc")
def _call_python_gradient(op: Applied, *given: Any) -> Gradients:
    if not hasattr(op.attrs["token"], "rule"):
        raise LookupError("This EagerPyFunc has no gradient.")
    return op.attrs["token"].rule(op, *given)


not_differentiable("PyFunc", "PyFuncStateless")
