"""One call of a converted function: its variables, its pending jumps, and the constructs that are being staged."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, MutableMapping
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tensorlet.objects.graphs.symbolic import located
from tensorlet.objects.tracing.func_graph import FuncGraph

UNDEFINED: Any = object()
ATTRIBUTE, KEY, KEY_IN, EVERY_KEY = range(4)
"""The steps of a `Path`: `.name`, `[constant]`, `[variable]`, and `[anything else]`, which stands for all keys."""


class Path(NamedTuple):
    """Something that can be assigned: a variable, or an attribute or item that is reached from one."""

    root: str
    steps: tuple[tuple[int, Any], ...] = ()

    def then(self, kind: int, key: Any) -> Path:
        return Path(self.root, (*self.steps, (kind, key)))

    def above(self) -> Path:
        return Path(self.root, self.steps[:-1])

    def names(self) -> list[str]:
        return [self.root, *(key for kind, key in self.steps if kind == KEY_IN)]

    def within(self, assigned: Collection[str]) -> list[Path]:
        """What stands for it, if anything can, in code that assigns those variables."""
        if any(name in assigned for name in self.above().names()[1:]):
            return []
        kind, key = self.steps[-1]
        return [self.above().then(EVERY_KEY, None) if kind == KEY_IN and key in assigned else self]

    def __str__(self) -> str:
        forms = {ATTRIBUTE: ".{}", KEY: "[{!r}]", KEY_IN: "[{}]"}
        return self.root + "".join(forms[kind].format(key) for kind, key in self.steps)


class Construct(NamedTuple):
    """What the source says about a branch or a loop. The sets are of variables."""

    paths: tuple[Path, ...]
    """What it assigns."""
    onward: frozenset[str]
    """Live after the branch, or at the start of an iteration."""
    after_break: frozenset[str]
    after_continue: frozenset[str]
    always: frozenset[str]
    captured: frozenset[str]
    """Read by inner functions or exception handlers, which may never run."""
    reads: frozenset[str]
    collects: bool
    """Whether it adds to a Python list, or takes from one."""
    at_exit: frozenset[str] = frozenset()
    """Live when the loop ends by itself."""
    stops: bool = False
    """Whether the loop has a `break` or a `return`."""
    is_endless: bool = False
    """Whether it is `while True`."""
    only_returns: bool = False
    test_assigns: bool = False


class Jumps(NamedTuple):
    """Jumps that were noted in staged code. Each flag is a bool or a tensor, and implies those before it."""

    skipping: Any = False
    breaking: Any = False
    returning: Any = False
    value: Any = UNDEFINED


class Activation:
    """`anchor` is a lambda that mentions the variables, so that its closure has their cells."""

    given: Any = None
    """What is being returned at once."""

    def __init__(self, anchor: Callable[[], Any]) -> None:
        self._cells = dict(zip(anchor.__code__.co_freevars, anchor.__closure__ or ()))
        self._globals = anchor.__globals__
        self.jumps = Jumps()
        self.staged: list[Staged] = []

    @property
    def skipping(self) -> Any:
        return self.jumps.skipping

    def __enter__(self) -> Activation:
        return self

    def __exit__(self, *raised: object) -> None:
        self.unwind(0)

    def unwind(self, depth: int) -> None:
        while len(self.staged) > depth:
            self.staged[-1].abandon()

    def returns(self, value: Any) -> bool:
        """Whether the function can return at once. If not, the jump is noted."""
        if self.staged:
            self.jumps = Jumps(True, True, True, value)
            return False
        self.given = value
        return True

    def result(self) -> Any:
        """What a function that has come to its end returns."""
        if self.jumps.returning is False or self.jumps.value is None:
            return None
        if self.jumps.returning is not True:
            message = "a tensor decides whether to return a value: the other branch must also have a return statement."
            raise ValueError(located(message))
        return self.jumps.value

    def _key(self, kind: int, key: Any) -> Any:
        return self.get(Path(key)) if kind == KEY_IN else key

    def get(self, path: Path) -> Any:
        if path.steps:
            above, (kind, key) = self.get(path.above()), path.steps[-1]
            if above is UNDEFINED or (key := self._key(kind, key)) is UNDEFINED:
                return UNDEFINED
            with suppress(AttributeError, LookupError):
                return getattr(above, key) if kind == ATTRIBUTE else above[key]
        elif path.root not in self._cells:
            return self._globals.get(path.root, UNDEFINED)
        else:
            with suppress(ValueError):
                return self._cells[path.root].cell_contents
        return UNDEFINED

    def _put(self, path: Path, value: Any) -> None:
        if path.steps:
            holder, kind, key = self.get(path.above()), path.steps[-1][0], self._key(*path.steps[-1])
        elif path.root in self._cells:
            holder, kind, key = self._cells[path.root], ATTRIBUTE, "cell_contents"
        else:
            holder, kind, key = self._globals, KEY, path.root
        if holder is UNDEFINED:
            return
        if kind == ATTRIBUTE:
            delattr(holder, key) if value is UNDEFINED else setattr(holder, key, value)
        elif value is UNDEFINED:
            del holder[key]
        else:
            holder[key] = value

    def read(self, paths: Iterable[Path]) -> dict[Path, Any]:
        """Their values. One that stands for all keys gives a path for each."""
        found = {}
        for path in paths:
            if not path.steps or path.steps[-1][0] != EVERY_KEY:
                found[path] = self.get(path)
            elif isinstance(holder := self.get(above := path.above()), MutableMapping):
                found |= {above.then(KEY, key): value for key, value in holder.items()}
            elif isinstance(holder, list):
                found |= {above.then(KEY, key): value for key, value in enumerate(holder)}
        return found

    def write(self, values: dict[Path, Any]) -> None:
        for path in sorted(values, key=lambda path: len(path.steps)):
            if self.get(path) is not values[path]:
                self._put(path, values[path])


class Unwinding:
    """Around a block whose exceptions the function itself may stop."""

    def __init__(self, frame: Activation) -> None:
        self._frame, self._depth = frame, len(frame.staged)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *raised: object) -> None:
        self._frame.unwind(self._depth)


class Finally(Unwinding):
    """Around a `finally` block, which runs whatever jumps are pending."""

    def __enter__(self) -> None:
        self._pending, self._frame.jumps = self._frame.jumps, Jumps()

    def __exit__(self, *raised: object) -> None:
        super().__exit__()
        self._frame.jumps = self._pending


class Staged:
    """A construct whose blocks are being traced. It is on its frame's list until it is closed or abandoned."""

    def __init__(self, frame: Activation, site: Construct) -> None:
        self.frame, self.site = frame, site
        self.before, self.jumps = frame.read(site.paths), frame.jumps
        self._entered = ExitStack()
        frame.staged.append(self)

    def enter(self, graph: FuncGraph) -> None:
        self._entered.enter_context(graph.tracing())

    def leave(self) -> None:
        self._entered.close()

    def current(self) -> dict[Path, Any]:
        return self.frame.read([*self.before, *self.site.paths])

    def restore(self) -> None:
        self.frame.write(dict.fromkeys(self.current(), UNDEFINED) | self.before)
        self.frame.jumps = self.jumps

    def abandon(self) -> None:
        self.frame.staged.pop()
        self.leave()
        self.restore()
