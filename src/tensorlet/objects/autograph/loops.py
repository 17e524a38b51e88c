"""`for` and `while`: they run in Python until a tensor decides, and are staged from there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any

from tensorlet.core.dispatch import state
from tensorlet.objects.autograph import values
from tensorlet.objects.autograph.branches import choose
from tensorlet.objects.autograph.frames import Activation, Construct, Jumps, Path
from tensorlet.objects.autograph.iterables import TensorRows, source_of
from tensorlet.objects.autograph.staged_loops import LoopOptions, ShapeChanged, StagedLoop, require_an_iteration
from tensorlet.objects.graphs.symbolic import Operation, located
from tensorlet.objects.tracing import effects

MAX_UNROLLED = 1024
"""The most iterations that are traced one by one where TensorFlow would refuse the loop."""
_HARMLESS = (
    "Abs AddV2 All Any Cast Const Equal Greater GreaterEqual Less LessEqual LogicalAnd LogicalNot LogicalOr Max Mean "
    "Min Mul NotEqual Shape Size Sqrt Square Sub Sum"
)
"""Ops that a condition may run once more after a `break`."""


def _is_harmless(operation: Operation) -> bool:
    is_extent = operation.type == "StridedSlice" and operation.inputs[0].op.type == "Shape"
    return operation.type in _HARMLESS.split() or (is_extent and operation.inputs[1]._static_value() is not None)


def _truth(test: Any) -> Any:
    return values.condition(test, "a while loop") if values.is_symbolic(test) else bool(test)


class PythonLoop:
    """A loop that Python decides. It is entered around each iteration."""

    stopped: Any = False
    """Once it is over, whether a noted jump ended it."""
    _staged: StagedLoop | None = None
    _done = 0
    """How many iterations Python has begun."""

    def __init__(self, frame: Activation, site: Construct, options: Callable[[], LoopOptions] | None) -> None:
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
        options = self._options() if self._options else LoopOptions()
        if self._done and options.maximum_iterations is not None:
            options = options._replace(maximum_iterations=options.maximum_iterations - self._done)
        self._staged = StagedLoop(self._frame, self._site, own, options, self._staged)
        return self._staged

    def _start_as_none(self) -> list[Path]:
        """Variables that the body finds None the first time. That iteration has to be traced by itself."""
        found = self._frame.read(self._site.paths)
        live = self._site.reads & self._site.onward
        return [path for path, value in found.items() if value is None and path.root in live]

    def __enter__(self) -> None:
        self._done += self._staged is None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool | None:
        if error is not None and self._staged and (path := self._staged.undefined(error)):
            raise ValueError(located(f"'{path}' must be defined before the loop.")) from error
        return None


class While(PythonLoop):
    def __init__(self, frame: Activation, site: Construct, options: Any, test: Callable[[], Any]) -> None:
        super().__init__(frame, site, options)
        self._test = test

    def _evaluate(self) -> Any:
        stopped = self._next_iteration()
        if isinstance(stopped, bool):
            return not stopped and self._test()
        return choose(stopped, lambda: False, lambda: _truth(self._test()), "a while loop")

    def proceeds(self) -> bool:
        if self._staged:
            self._close(self._staged)
            return self.finish()
        made = state.graph and state.graph.version
        test = self._evaluate()
        if not values.is_symbolic(test):
            return bool(test) or self.finish()
        self._starts = _truth(test)
        if not self._done and (unknown := self._start_as_none()):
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
            return all(map(_is_harmless, operations))
        return not any(effects.of_node(x._node, state.graph._form.library).stateful for x in operations)

    def _close(self, staged: StagedLoop) -> None:
        if staged.own is None:
            staged.close(None, lambda _: _truth(self._test()), lambda: self._starts)
        else:
            staged.close(_truth(self._evaluate()), lambda own: own, lambda: self._starts)


class For(PythonLoop):
    """A loop over a tensor of known length that cannot be staged is unrolled, as one over a list is."""

    _can_unroll = _failed = False

    def over(self, iterable: Any) -> Iterator[Any]:
        source = source_of(iterable)
        if source is None or (source.length is not None and (self._site.collects or not source.length)):
            return self._unrolled(iterable, iter(iterable) if source is None else source.unrolled())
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

    def _staging(self, source: TensorRows) -> Iterator[Any]:
        own = source.start()
        if unknown := self._start_as_none():
            require_an_iteration(source.proceeds(own), unknown)
            yield source.item(own)
            own = source.advance(own, self._next_iteration())
        self._can_unroll = source.length is not None and source.length <= MAX_UNROLLED and not self._options
        yield source.item(self._stage(own).own)
        while not self._close(source, own):
            yield source.item(self._stage(own).own)
        if self._failed and self._frame.jumps.breaking is not True:
            yield from self._unrolled((), islice(source.unrolled(), int(bool(unknown)), None))
        else:
            self.finish()

    def _close(self, source: TensorRows, first: Any) -> bool:
        """False if the body has to be traced again, with wider shapes."""
        if staged := self._staged:
            staged.may_widen = source.widens_shapes
            with self:
                after = source.advance(staged.own, self._next_iteration())
                try:
                    staged.close(after, source.proceeds, lambda: source.proceeds(first))
                except ShapeChanged:
                    staged.abandon()
                    return False
        return True

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool | None:
        if isinstance(error, Exception) and self._can_unroll:
            self._frame.unwind(self._depth)
            self._staged, self._can_unroll, self._failed = None, False, True
            return True
        return super().__exit__(kind, error, traceback)
