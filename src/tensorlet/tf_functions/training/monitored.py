"""Sessions that set themselves up, run hooks and queue runners, and say when training is over."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from tensorlet.base import errors
from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.sessions.coordinator import Coordinator, start_queue_runners
from tensorlet.tf_functions.training import hooks as basic
from tensorlet.tf_functions.training.preparing import ChiefSessionCreator, Scaffold, WorkerSessionCreator

_PREEMPTED = (errors.AbortedError, errors.UnavailableError)


class MonitoredSession:
    """The end of the input ends its `with` block quietly. After an abort, it makes its session again."""

    _recovers: tuple[type[Exception], ...] = _PREEMPTED

    class StepContext:
        """What `run_step_fn` passes. Its `session` runs without the hooks."""

        def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session, self.run_with_hooks = session, run_with_hooks_fn

        def request_stop(self) -> None:
            raise StopIteration("The step function asks to stop.")

    def __init__(
        self, session_creator: Any = None, hooks: Sequence[Any] | None = None, stop_grace_period_secs: float = 120
    ) -> None:
        self._creator, self._hooks = session_creator or ChiefSessionCreator(), list(hooks or ())
        self._grace, self._was_finalized = stop_grace_period_secs, get_default_graph().finalized
        self._session: Any = None
        for hook in self._hooks:
            hook.begin()
        self._open()

    def _open(self) -> None:
        while True:
            with suppress(*self._recovers):
                self._session, self._stopping = self._creator.create_session(), False
                self._coord = Coordinator(clean_stop_exception_types=[])
                if get_default_graph().get_collection(GraphKeys.QUEUE_RUNNERS):
                    start_queue_runners(self._session, self._coord)
                for hook in self._hooks:
                    hook.after_create_session(self._session, self._coord)
                return

    def _shut(self) -> None:
        """Raises what went wrong in a thread."""
        self._coord.request_stop()
        try:
            self._coord.join(stop_grace_period_secs=self._grace, ignore_live_threads=True)
        finally:
            self._session.close()

    def _retrying(self, action: Callable[[], Any]) -> Any:
        if self._session is None:
            raise RuntimeError("The monitored session is closed.")
        while True:
            with suppress(*self._recovers):
                return action()
            with suppress(*self._recovers):
                self._shut()
            self._open()

    @property
    def graph(self) -> Any:
        return self._session and self._session.graph

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        return self._retrying(lambda: self._run_with_hooks(fetches, feed_dict, options, run_metadata))

    def run_step_fn(self, step_fn: Callable[[Any], Any]) -> Any:
        """Calls `step_fn(step_context)`, and does so again from its start after an abort."""
        if list(inspect.signature(step_fn).parameters) != ["step_context"]:
            raise ValueError("`step_fn` must have one argument, `step_context`.")
        return self._retrying(lambda: step_fn(self.StepContext(self._session, self._run_with_hooks)))

    def _run_with_hooks(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        if self._stopping:
            raise RuntimeError("The session has been asked to stop, and runs no more.")
        try:
            return self._step(fetches, feed_dict, options, run_metadata)
        except _PREEMPTED:
            raise
        except Exception:
            self._coord.raise_requested_exception()  # a thread's error is the cause of a closed queue
            raise

    def _step(self, fetches: Any, feed_dict: Any, given: Any, metadata: Any) -> Any:
        context = basic.SessionRunContext(basic.SessionRunArgs(fetches, feed_dict), self._session)
        requests = [hook.before_run(context) or basic.SessionRunArgs(None) for hook in self._hooks]
        feeds, options = dict(feed_dict or {}), given or messages.RunOptions()
        for request in requests:
            if both := feeds.keys() & (request.feed_dict or {}).keys():
                raise RuntimeError(f"A hook feeds what the caller or another hook does: {list(both)}")
            feeds |= request.feed_dict or {}
            if request.options is not None:
                _merge(options, request.options)
        asked = {n: request.fetches for n, request in enumerate(requests) if request.fetches is not None}
        metadata = metadata or messages.RunMetadata()
        results, theirs = self._session.run([fetches, asked], feeds, options, metadata)
        for n, hook in enumerate(self._hooks):
            hook.after_run(context, basic.SessionRunValues(theirs.get(n), options, metadata))
        self._stopping |= context.stop_requested
        return results

    def should_stop(self) -> bool:
        def check() -> bool:
            self._coord.raise_requested_exception()
            return self._stopping or self._coord.should_stop()

        return self._session is None or self._retrying(check)

    def close(self) -> None:
        self._close(ended=True)

    def _close(self, ended: bool) -> None:
        if self._session is None:
            raise RuntimeError("The monitored session is closed.")
        try:
            for hook in self._hooks if ended else ():
                hook.end(self._session)
        finally:
            try:
                with suppress(*_PREEMPTED):
                    self._shut()
            finally:
                self._session, get_default_graph().finalized = None, self._was_finalized

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, *_: object) -> bool:
        self._close(ended := kind in (None, errors.OutOfRangeError, StopIteration))
        return ended


def _merge(options: Any, other: Any) -> None:
    for name in "trace_level", "timeout_in_ms", "inter_op_thread_pool", "output_partition_graphs":
        setattr(options, name, max(getattr(options, name), getattr(other, name)))
    options.report_tensor_allocations_upon_oom |= other.report_tensor_allocations_upon_oom
    options.debug_options.MergeFromString(other.debug_options.SerializeToString())


class SingularMonitoredSession(MonitoredSession):
    """One that is never made again."""

    _recovers = ()

    def __init__(
        self,
        hooks: Sequence[Any] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Any:
        return self._session


_UNSET: Any = object()


def _interval(steps: Any, secs: Any, default: dict[str, int]) -> dict[str, Any]:
    """A hook's arguments, or none if it is switched off."""
    if steps is secs is _UNSET:
        return default
    return {key: x for key, x in [("save_steps", steps), ("save_secs", secs)] if x is not _UNSET and x and x > 0}


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Sequence[Any] | None = None,
    chief_only_hooks: Sequence[Any] | None = None,
    save_checkpoint_secs: Any = _UNSET,
    save_summaries_steps: Any = _UNSET,
    save_summaries_secs: Any = _UNSET,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = _UNSET,
    summary_dir: Any = None,
    save_graph_def: bool = True,
) -> MonitoredSession:
    """With a folder, it resumes from there, and saves every 600 seconds and summaries every 100 steps."""
    scaffold, summary_dir = scaffold or Scaffold(), summary_dir or checkpoint_dir
    if not is_chief:
        return MonitoredSession(WorkerSessionCreator(scaffold, master, config), hooks, stop_grace_period_secs)
    own = list(chief_only_hooks or ())
    if summary_dir and log_step_count_steps and log_step_count_steps > 0:
        own.append(basic.StepCounterHook(log_step_count_steps, output_dir=summary_dir))
    if summary_dir and (every := _interval(save_summaries_steps, save_summaries_secs, {"save_steps": 100})):
        own.append(basic.SummarySaverHook(output_dir=summary_dir, scaffold=scaffold, **every))
    if checkpoint_dir and (every := _interval(save_checkpoint_steps, save_checkpoint_secs, {"save_secs": 600})):
        own.append(basic.CheckpointSaverHook(checkpoint_dir, scaffold=scaffold, save_graph_def=save_graph_def, **every))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*own, *(hooks or ())], stop_grace_period_secs)
