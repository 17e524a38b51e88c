"""`tf.train.Coordinator`, and the threads that it stops together: queue runners and loopers."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from tensorlet.base import errors, locks
from tensorlet.core.dispatch import state
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.sessions.session import get_default_session


class Coordinator:
    """Any thread may ask all to stop. `join` raises the first error that one reported, unless it is a clean one."""

    def __init__(self, clean_stop_exception_types: Iterable[type] | None = None) -> None:
        given = clean_stop_exception_types
        self._clean = (errors.OutOfRangeError,) if given is None else tuple(given)
        self._lock, self._stop = locks.new(), threading.Event()
        self._error: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """`ex` is an exception, or what `sys.exc_info` gives."""
        error = ex[1] if isinstance(ex, tuple) and len(ex) == 3 else ex
        if error is not None and not isinstance(error, BaseException):
            error = ValueError(f"Expected an exception, or what sys.exc_info() gives, not {ex!r}")
        with self._lock:
            if error is not None and not isinstance(error, self._clean):
                if self.joined:
                    raise error
                self._error = self._error if self._stop.is_set() else error
            self._stop.set()

    def clear_stop(self) -> None:
        with self._lock:
            self.joined, self._error = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        return self._stop.wait(timeout)

    @contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Waits for these threads and the registered ones. Once a stop is asked for, it waits only for the period."""
        with self._lock:
            awaited = {*self._threads, *(threads or ())}
        for thread in awaited:
            while thread.is_alive() and not self.should_stop():
                thread.join(0.1)
        end = time.monotonic() + stop_grace_period_secs
        for thread in awaited:
            if thread.is_alive():
                thread.join(max(end - time.monotonic(), 0))
        with self._lock:
            self.joined, self._threads = True, set()
        self.raise_requested_exception()
        if not ignore_live_threads and (late := [thread.name for thread in awaited if thread.is_alive()]):
            raise RuntimeError(f"These threads outlived the grace period: {' '.join(late)}")

    def raise_requested_exception(self) -> None:
        if self._error is not None:
            raise self._error


class LooperThread(threading.Thread):
    """Calls `target`, or a subclass's `run_loop`, at an interval or else without a pause, until it is told to stop."""

    def __init__(
        self,
        coord: Coordinator,
        timer_interval_secs: float | None,
        target: Callable[..., Any] | None = None,
        args: Any = None,
        kwargs: Any = None,
    ) -> None:
        if not isinstance(coord, Coordinator):
            raise ValueError(f"Expected a Coordinator, not {coord!r}.")
        if target is None and (args or kwargs):
            raise ValueError("There is no `target` to take the `args` or `kwargs`.")
        super().__init__(daemon=True)
        self._coord, self._interval, self._call = coord, timer_interval_secs, (target, args or (), kwargs or {})
        coord.register_thread(self)

    @staticmethod
    def loop(coord: Coordinator, timer_interval_secs: Any, target: Any, args: Any = None, kwargs: Any = None) -> Any:
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(max(due - time.monotonic(), 0)):
                due += self._interval or 0
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """For subclasses."""

    def stop_loop(self) -> None:
        """For subclasses."""

    def run_loop(self) -> None:
        target, args, kwargs = self._call
        if target is not None:
            target(*args, **kwargs)


def _require_graph() -> None:
    if state.graph is None:
        raise RuntimeError("A queue runner needs a session's graph. Eagerly, use tf.data.")


class QueueRunner:
    """Runs each of a queue's enqueue ops again and again in a thread. The last to run out of input closes the queue."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        _require_graph()
        kinds = queue_closed_exception_types
        if (saved := queue_runner_def) is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("Give either a queue with its ops, or a `queue_runner_def`.")
            names = saved.queue_name, saved.close_op_name, saved.cancel_op_name, *saved.enqueue_op_name
            prefix, graph = f"{import_scope}/" if import_scope else "", get_default_graph()
            queue, close_op, cancel_op, *enqueue_ops = (graph.as_graph_element(prefix + name) for name in names)
            kinds = tuple(map(errors.exception_type_from_error_code, saved.queue_closed_exception_types)) or None
        if queue is None or not enqueue_ops:
            raise ValueError("A runner needs a queue, and at least one op that fills it.")
        if kinds is not None and not (
            isinstance(kinds, tuple) and kinds and all(issubclass(kind, errors.OpError) for kind in kinds)
        ):
            raise TypeError(f"Expected a tuple of tf.errors classes for a closed queue, not {kinds!r}")
        self.queue, self.enqueue_ops, self.name = queue, enqueue_ops, queue.name
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(cancel_pending_enqueues=True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types = kinds or (errors.OutOfRangeError,)
        self.exceptions_raised: list[Exception] = []
        """What went wrong in threads that have no coordinator."""
        self._lock = locks.new()
        self._running: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """None are made while the session's earlier ones still run."""
        with self._lock:
            if self._running.get(sess):
                return []
            self._running[sess], self.exceptions_raised = len(self.enqueue_ops), []
        names = [f"QueueRunnerThread-{self.name}-{getattr(op, 'name', op)}" for op in self.enqueue_ops]
        jobs: list[Any] = [(self._fill, name, (sess, op, coord)) for name, op in zip(names, self.enqueue_ops)]
        jobs += [(self._cancel, f"QueueRunnerThread-{self.name}-close_on_stop", (sess, coord))] * (coord is not None)
        threads = [threading.Thread(None, *job, daemon=daemon) for job in jobs]
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _fill(self, sess: Any, enqueue: Any, coord: Coordinator | None) -> None:
        exhausted = False
        try:
            with nullcontext() if coord is None else coord.stop_on_exception():
                try:
                    while coord is None or not coord.should_stop():
                        sess.run(enqueue)
                except self.queue_closed_exception_types:
                    exhausted = True
        except Exception as error:
            self.exceptions_raised.append(error)
            raise
        finally:
            with self._lock:
                self._running[sess] -= 1
                if exhausted and not self._running[sess]:
                    _unless_closed(sess, self.close_op)

    def _cancel(self, sess: Any, coord: Coordinator) -> None:
        coord.wait_for_stop()
        _unless_closed(sess, self.cancel_op)

    def to_proto(self, export_scope: str | None = None) -> Any:
        prefix = f"{export_scope}/" if export_scope else ""
        if not self.name.startswith(prefix):
            return None
        return messages.QueueRunnerDef(
            queue_name=self.name.removeprefix(prefix),
            enqueue_op_name=[op.name.removeprefix(prefix) for op in self.enqueue_ops],
            close_op_name=self.close_op.name.removeprefix(prefix),
            cancel_op_name=self.cancel_op.name.removeprefix(prefix),
            queue_closed_exception_types=map(errors.error_code_from_exception_type, self.queue_closed_exception_types),
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


def _unless_closed(sess: Any, operation: Any) -> None:
    with suppress(RuntimeError, errors.CancelledError):
        sess.run(operation)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    get_default_graph().add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """The threads of all the runners in a collection of the session's graph."""
    _require_graph()
    if (sess := sess or get_default_session()) is None:
        raise ValueError("There is no default session for the queue runners. Pass `sess`.")
    if hasattr(sess, "should_stop"):  # a monitored session has started them itself
        return []
    if not hasattr(sess, "run"):
        raise TypeError(f"Queue runners run in a session, not in {sess!r}.")
    runners = sess.graph.get_collection(collection)
    return [thread for runner in runners for thread in runner.create_threads(sess, coord, daemon, start)]
