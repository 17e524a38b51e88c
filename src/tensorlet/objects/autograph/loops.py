"""`for` and `while`: they run in Python until a tensor decides, and are staged from there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.objects.autograph import values
from tensorlet.objects.autograph.branches import choose
from tensorlet.objects.autograph.frames import Frame, Jumps, Path, Site, located
from tensorlet.objects.autograph.iterables import Source, source_of
from tensorlet.objects.autograph.staged_loops import LoopOptions, StagedLoop, require_an_iteration
from tensorlet.objects.tracing import effects

MAX_UNROLLED = 1024
"""The most iterations that are traced one by one where TensorFlow would refuse the loop."""
_HARMLESS = (
    "Abs AddV2 All Any Cast Const Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr Max Mean "
    "Min Mul NotEqual Shape Size Sqrt Square Sub Sum"
)
"""Ops that a condition may run once more after a `break`."""


class Loop:
    """A loop that Python decides. It is entered around each iteration."""

    stopped: Any = False
    """Once it is over, whether a noted jump ended it."""
    _staged: StagedLoop | None = None

    def __init__(self, frame: Frame, site: Site, options: Callable[[], LoopOptions] | None) -> None:
        self._frame, self._site, self._options, self._depth = frame, site, options, len(frame.staged)

    def _jumps(self, noted: Jumps) -> bool:
        """Whether Python can make a jump at once. If not, it is noted."""
        if len(self._frame.staged) == self._depth:
            return True
        self._frame.jumps = noted
        return False

    def breaks(self) -> bool:
        return self._jumps(Jumps(True, True))

    def continues(self) -> bool:
        return self._jumps(Jumps(True))

    def _next_iteration(self) -> Any:
        """Forgets a `continue`. The result is whether the loop is to stop."""
        jumps = self._frame.jumps
        if jumps.skipping is not jumps.breaking:
            self._frame.jumps = jumps._replace(skipping=jumps.breaking)
        return jumps.breaking

    def goes_on(self) -> bool:
        return not self._next_iteration()

    def finish(self) -> bool:
        """Forgets a `break`."""
        _, breaking, returning, value = self._frame.jumps
        self.stopped = self._site.is_endless or breaking
        returning = returning if returning is False else self._site.only_returns or returning
        self._frame.jumps = Jumps(returning, returning, returning, value)
        return False

    def _stage(self, own: Any) -> StagedLoop:
        self._staged = StagedLoop(self._frame, self._site, own, self._options() if self._options else LoopOptions())
        return self._staged

    def _start_as_none(self) -> list[Path]:
        """Variables that the body finds None the first time. That iteration has to be traced by itself."""
        found = self._frame.read(self._site.paths)
        live = self._site.reads & self._site.onward
        return [path for path, value in found.items() if value is None and path.root in live]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool | None:
        if error is not None and self._staged and (path := self._staged.undefined(error)):
            raise ValueError(located(f"'{path}' must be defined before the loop.")) from error
        return None


class While(Loop):
    def __init__(self, frame: Frame, site: Site, options: Any, test: Callable[[], Any]) -> None:
        super().__init__(frame, site, options)
        self._test, self._is_first = test, True

    def _evaluate(self) -> Any:
        stopped = self._next_iteration()
        if isinstance(stopped, bool):
            return not stopped and self._test()
        return choose(stopped, lambda: False, self._truth, "a while loop")

    def _truth(self) -> Any:
        test = self._test()
        return values.condition(test, "a while loop") if values.is_symbolic(test) else bool(test)

    def proceeds(self) -> bool:
        if self._staged:
            self._close(self._staged)
            return self.finish()
        is_first, self._is_first = self._is_first, False
        made = state.graph and state.graph.version
        test = self._evaluate()
        if not values.is_symbolic(test):
            return bool(test) or self.finish()
        self._starts = values.condition(test, "a while loop")
        if is_first and (unknown := self._start_as_none()):
            require_an_iteration(self._starts, unknown)
            return True
        self._stage(None if self._can_repeat(state.graph.get_operations()[made:]) else self._starts)
        return True

    def _can_repeat(self, operations: list[Any]) -> bool:
        """Whether the condition, which made those ops, can be the node's own. It then runs once more than in Python.

        If not, it is evaluated at the end of the body, and its value goes round the loop.
        """
        if self._site.test_assigns or self._frame.jumps.breaking is not False:
            return False
        if self._site.stops:
            return all(operation.type in _HARMLESS.split() for operation in operations)
        return not any(effects.of_node(x._node, state.graph._form.library).stateful for x in operations)

    def _close(self, staged: StagedLoop) -> None:
        if staged.own is None:
            staged.close(None, lambda _: self._truth(), lambda: self._starts)
        else:
            test = self._evaluate()
            test = values.condition(test, "a while loop") if values.is_symbolic(test) else bool(test)
            staged.close(test, lambda own: own, lambda: self._starts)


class For(Loop):
    """A loop over a tensor of known length that cannot be staged is unrolled, as one over a list is."""

    _can_unroll = _failed = False

    def over(self, iterable: Any) -> Iterator[Any]:
        source = source_of(iterable)
        if source is None or (source.length is not None and (self._site.collects or not source.length)):
            return self._unrolled(iterable, iter(iterable) if source is None else _items(source))
        return self._staging(source)

    def _unrolled(self, iterable: Any, items: Iterable[Any]) -> Iterator[Any]:
        guarded = 0
        for item in items:
            yield item
            if (stopped := self._next_iteration()) is True:
                break
            guarded += stopped is not False
            if guarded and (guarded > MAX_UNROLLED or not isinstance(iterable, Sized | enumerate | zip | reversed)):
                raise NotImplementedError(
                    located(
                        "a `break` or `return` that depends on a tensor is not supported in a Python loop over an "
                        f"iterator, or over more than {MAX_UNROLLED} items. Loop over tf.range or a dataset."
                    )
                )
        self.finish()

    def _staging(self, source: Source) -> Iterator[Any]:
        own = source.start()
        if unknown := self._start_as_none():
            require_an_iteration(source.proceeds(own), unknown)
            yield source.item(own)
            own = source.advance(own, self._next_iteration())
        self._can_unroll = source.length is not None and source.length <= MAX_UNROLLED and not self._options
        staged = self._stage(own)
        yield source.item(staged.own)
        if not self._failed:
            with self:
                after = source.advance(staged.own, self._next_iteration())
                staged.close(after, source.proceeds, lambda: source.proceeds(own))
        if self._failed and self._frame.jumps.breaking is not True:
            yield from self._unrolled((), _items(source, int(bool(unknown))))
        else:
            self.finish()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool | None:
        if isinstance(error, Exception) and self._can_unroll:
            self._frame.unwind(self._depth)
            self._staged, self._can_unroll, self._failed = None, False, True
            return True
        return super().__exit__(kind, error, traceback)


def _items(source: Source, start: int = 0) -> Iterator[Any]:
    return map(source.tensor.__getitem__, range(start, source.length or 0))
