"""What a monitored session does around each run: stopping, logging, saving and writing summaries."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorlet.formats import messages
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.v1.basics import get_collection
from tensorlet.objects.v1.training import get_global_step
from tensorlet.saving.checkpoints.checkpoint_state import write_state
from tensorlet.saving.checkpoints.training import Checkpoint
from tensorlet.saving.sessions.meta_graphs import export_meta_graph, write_graph
from tensorlet.tf_functions.summaries.version1 import FileWriterCache

_log = logging.getLogger("tensorflow")


class SessionRunArgs(NamedTuple):
    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    results: Any
    options: Any
    run_metadata: Any


@dataclass
class SessionRunContext:
    original_args: Any
    session: Any
    stop_requested: bool = False

    def request_stop(self) -> None:
        self.stop_requested = True


class SessionRunHook:
    """A subclass overrides any of these."""

    def begin(self) -> None:
        """The last chance to add to the graph."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Also after a session has been made again."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """May ask for more to be fetched or fed."""

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Gets what it asked for."""

    def end(self, session: Any) -> None:
        """Not called if the session ends with an error."""


class SecondOrStepTimer:
    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give an interval either in seconds or in steps.")
        self._secs, self._steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        self._step: Any = None
        self._time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        if self._step is None or self._step == step:
            return self._step is None
        return step >= self._step + self._steps if self._secs is None else time.time() >= self._time + self._secs

    def update_last_triggered_step(self, step: int) -> tuple[Any, Any]:
        """The seconds and the steps since the last time, or two Nones."""
        now, before, then = time.time(), self._step, self._time
        self._step, self._time = step, now
        return (None, None) if before is None else (now - then, step - before)

    def last_triggered_step(self) -> int | None:
        return self._step


class _StepHook(SessionRunHook):
    """It follows the global step."""

    def begin(self) -> None:
        if (found := get_global_step()) is None:
            raise RuntimeError(f"{type(self).__name__} follows the global step, and the graph has none.")
        self._global_step = found

    def _step(self, session: Any) -> int:
        return int(session.run(self._global_step))


class StopAtStepHook(_StepHook):
    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give either `num_steps` or `last_step`.")
        self._count: Any = num_steps
        self._last: Any = last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last is None:
            self._last = self._step(session) + self._count

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._step(run_context.session) >= self._last:
            run_context.request_stop()


class GlobalStepWaiterHook(_StepHook):
    def __init__(self, wait_until_step: int) -> None:
        self._until = wait_until_step

    def before_run(self, run_context: SessionRunContext) -> None:
        while self._until > 0 and self._step(run_context.session) < self._until:
            time.sleep(0.5)
        self._until = 0


class LoggingTensorHook(SessionRunHook):
    """Logs the values of tensors, which are listed or by tags, at the level INFO."""

    def __init__(
        self,
        tensors: Any,
        every_n_iter: int | None = None,
        every_n_secs: float | None = None,
        at_end: bool = False,
        formatter: Callable[[dict[Any, Any]], str] | None = None,
    ) -> None:
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"`every_n_iter` must be positive, not {every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        self._tensors = dict(sorted(tensors.items())) if isinstance(tensors, Mapping) else {x: x for x in tensors}
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        self._runs, find = 0, get_default_graph().as_graph_element
        self._fetches = [find(f"{x}:0" if isinstance(x, str) and ":" not in x else x) for x in self._tensors.values()]
        if self._timer is not None:
            self._timer.reset()

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        is_due = self._timer is not None and self._timer.should_trigger_for_step(self._runs)
        return SessionRunArgs(self._fetches) if is_due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._write(run_values.results)
        self._runs += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._write(session.run(self._fetches))

    def _write(self, results: Sequence[Any]) -> None:
        seconds = self._timer and self._timer.update_last_triggered_step(self._runs)[0]
        values = dict(zip(self._tensors, results))
        with np.printoptions(suppress=True):
            text = ", ".join(f"{tag} = {value}" for tag, value in values.items())
            text += "" if seconds is None else f" ({seconds:.3f} sec)"
            _log.info(text if self._formatter is None else self._formatter(values))


class NanLossDuringTrainingError(RuntimeError):
    def __str__(self) -> str:
        return "The loss has become NaN."


class NanTensorHook(SessionRunHook):
    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss, self._fails = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results):
            if self._fails:
                raise NanLossDuringTrainingError
            _log.warning("Training stops, because the loss has become NaN.")
            run_context.request_stop()


class FeedFnHook(SessionRunHook):
    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._request, self.final_ops_values = (final_ops, final_ops_feed_dict), None

    def end(self, session: Any) -> None:
        if self._request[0] is not None:
            self.final_ops_values = session.run(*self._request)


class StepCounterHook(_StepHook):
    """Logs the steps per second, and writes them as a summary."""

    def __init__(
        self, every_n_steps: Any = 100, every_n_secs: Any = None, output_dir: Any = None, summary_writer: Any = None
    ) -> None:
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._folder, self._writer = output_dir, summary_writer

    def begin(self) -> None:
        super().begin()
        self._writer = self._writer or (self._folder and FileWriterCache.get(self._folder))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(step := self._step(run_context.session)):
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                value = {"tag": f"{self._global_step.op.name}/sec", "simple_value": steps / seconds}
                _log.info("%(tag)s: %(simple_value)g", value)
                if self._writer:
                    self._writer.add_summary(messages.Summary(value=[value]), step)


class SummarySaverHook(_StepHook):
    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: Any = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give either a `scaffold` or a `summary_op`.")
        self._timer, self._folder, self._writer = SecondOrStepTimer(save_secs, save_steps), output_dir, summary_writer
        self._scaffold, self._summaries = scaffold, summary_op

    def begin(self) -> None:
        super().begin()
        self._writer, self._next = self._writer or (self._folder and FileWriterCache.get(self._folder)), None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        found = self._summaries if self._scaffold is None else self._scaffold.summary_op
        if found is None or not (self._next is None or self._timer.should_trigger_for_step(self._next)):
            return None
        return SessionRunArgs(found if isinstance(found, list) else [found])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if not self._writer:
            return
        step = self._step(run_context.session)
        if self._next is None:
            self._writer.add_session_log(messages.SessionLog(status="START"), step)
        if run_values.results is not None:
            self._timer.update_last_triggered_step(step)
            for summary in run_values.results:
                self._writer.add_summary(summary, step)
        self._next = step + 1  # type: ignore[assignment]

    def end(self, session: Any = None) -> None:
        if self._writer:
            self._writer.flush()


class CheckpointSaverListener:
    """A subclass overrides any of these."""

    def begin(self) -> None:
        """The last chance to add to the graph."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Comes before each checkpoint."""

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        """True stops the training."""

    def end(self, session: Any, global_step_value: int) -> None:
        """Comes after the last checkpoint."""


class CheckpointSaverHook(_StepHook):
    """Saves when the session is made, at intervals, and at the end."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Sequence[CheckpointSaverListener] | None = None,
        save_graph_def: bool = True,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Give either a `saver` or a `scaffold`.")
        self._folder, self._prefix = checkpoint_dir, os.path.join(checkpoint_dir, checkpoint_basename)
        self._timer, self._saver, self._scaffold = SecondOrStepTimer(save_secs, save_steps), saver, scaffold
        self._listeners, self._saves_graph = listeners or (), save_graph_def

    def begin(self) -> None:
        super().begin()
        self._writer = FileWriterCache.get(self._folder)
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        savers = [x for x in (self._saver, self._scaffold and self._scaffold.saver) if x]
        savers = savers or get_collection(GraphKeys.SAVERS)
        if len(savers) != 1:
            raise RuntimeError(f"The collection of savers has {len(savers)}. Pass a saver or a scaffold to the hook.")
        self._chosen, graph_def = savers[0], session.graph.as_graph_def(add_shapes=True)
        if self._saves_graph:
            write_graph(graph_def, self._folder, "graph.pbtxt")
        saver_def = getattr(self._chosen, "saver_def", None)
        self._writer.add_graph(session.graph)
        self._writer.add_meta_graph(export_meta_graph(graph_def=graph_def, saver_def=saver_def, graph=session.graph))
        self._save(session, self._step(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        if (step := self._step(session)) != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Any, step: int) -> bool:
        """Gives whether a listener asks to stop."""
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        if isinstance(self._chosen, Checkpoint):
            with session.as_default():
                write_state(self._folder, [self._chosen.write(f"{self._prefix}-{step}")])
        else:
            self._chosen.save(session, self._prefix, global_step=step, write_meta_graph=self._saves_graph)
        self._writer.add_session_log(messages.SessionLog(status="CHECKPOINT", checkpoint_path=self._prefix), step)
        return any([listener.after_save(session, step) for listener in self._listeners])  # noqa: C419  all are told
