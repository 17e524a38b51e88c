"""All or nothing: what a plugin has registered is taken back if the rest of it is refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tensorlet.base import errors


@dataclass
class Transaction:
    ops: list[str] = field(default_factory=list)
    """The ops that it has defined."""
    undoing: list[Callable[[], object]] = field(default_factory=list)
    failure: errors.OpError | None = None


_current: ContextVar[Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def transaction() -> Iterator[Transaction]:
    """Undoes this thread's registrations in the block if it raises, or if one of them failed inside `spoiling`."""
    this = Transaction()
    token = _current.set(this)
    try:
        yield this
        check()
    except BaseException:
        for undo in reversed(this.undoing):
            undo()
        raise
    finally:
        _current.reset(token)


def record(undo: Callable[[], object], op: str | None = None) -> None:
    """Notes how to take back a registration, which may be the definition of `op`."""
    if (this := _current.get()) is not None:
        this.undoing.append(undo)
        this.ops += [op] if op else []


@contextmanager
def spoiling() -> Iterator[None]:
    """An error in the block also fails the transaction, since the C code that it reaches may ignore it."""
    try:
        yield
    except errors.OpError as error:
        if (this := _current.get()) is not None and this.failure is None:
            this.failure = error
        raise


def check() -> None:
    if (this := _current.get()) is not None and this.failure is not None:
        raise this.failure
