"""Making a session whose model is ready: restored from a checkpoint, or else initialized."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from tensorlet.base import errors
from tensorlet.objects.graphs.graph import get_default_graph
from tensorlet.objects.graphs.graph_scopes import GraphKeys
from tensorlet.objects.graphs.ordering import group
from tensorlet.objects.sessions.session import Session
from tensorlet.objects.v1 import basics
from tensorlet.saving.checkpoints.checkpoint_state import get_checkpoint_state
from tensorlet.saving.checkpoints.saver import Saver
from tensorlet.saving.checkpoints.training import Checkpoint
from tensorlet.tf_functions.summaries.version1 import merge_all


def _lacking(check: Any, sess: Session) -> str:
    """Why the model is not ready, or nothing. `check` gives the names of the variables that have no value."""
    try:
        names = None if check is None else sess.run(check)
    except errors.FailedPreconditionError as error:
        return error.message
    if names is None or names.dtype.kind == "i" or not names.size:
        return ""
    return "These have no value: " + ", ".join(name.decode() for name in names)


class SessionManager:
    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Any = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
        local_init_feed_dict: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("There is no `local_init_op` for the `ready_for_local_init_op` to guard.")
        self._graph, self._pause = graph or get_default_graph(), recovery_wait_secs
        self._local_init = local_init_op, local_init_feed_dict, local_init_run_options
        self._ready, self._ready_for_local = ready_op, ready_for_local_init_op

    def _restored(
        self, master: str, saver: Any, folder: Any, path: Any, wait: bool, max_wait_secs: float, config: Any
    ) -> tuple[Session, bool]:
        if folder and path:
            raise ValueError("Give either a folder of checkpoints or the path of one.")
        sess, waited = Session(master, self._graph, config), 0.0
        if not saver or not (folder or path):
            return sess, False
        while not path and not (listed := get_checkpoint_state(folder)):
            if not wait or waited >= max_wait_secs:
                return sess, False
            time.sleep(self._pause)
            waited += self._pause
        if isinstance(saver, Checkpoint):
            with self._graph.as_default():
                saver.restore(path or listed.model_checkpoint_path).run_restore_ops(sess)
            return sess, True
        saver.restore(sess, path or listed.model_checkpoint_path)
        if not path:
            saver.recover_last_checkpoints(listed.all_model_checkpoint_paths)
        return sess, True

    def _finish(self, sess: Session) -> str:
        """Initializes the local variables. Gives why the model is still not ready, or nothing."""
        if self._local_init[0] is not None:
            if reason := _lacking(self._ready_for_local, sess):
                return f"The local variables cannot be initialized yet. {reason}"
            sess.run(*self._local_init)
        return (reason := _lacking(self._ready, sess)) and f"The model is still incomplete. {reason}"

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        source = checkpoint_dir, checkpoint_filename_with_path, wait_for_checkpoint, max_wait_secs
        sess, restored = self._restored(master, saver, *source, config)
        if not restored:
            if init_op is None and init_fn is None and self._local_init[0] is None:
                raise RuntimeError("There is no checkpoint, and neither an op nor a function to initialize with.")
            if init_op is not None:
                sess.run(init_op, init_feed_dict)
            if init_fn is not None:
                init_fn(sess)
        if reason := self._finish(sess):
            raise RuntimeError(reason)
        return sess

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint has made it ready."""
        source = checkpoint_dir, checkpoint_filename_with_path, wait_for_checkpoint, max_wait_secs
        sess, restored = self._restored(master, saver, *source, config)
        return sess, not self._finish(sess) and restored

    def wait_for_session(self, master: str, config: Any = None, max_wait_secs: float | None = None) -> Session:
        """Sessions share no variables, so no other can make this one ready, and there is nothing to wait for."""
        if reason := self._finish(sess := Session(master, self._graph, config)):
            sess.close()
            raise errors.DeadlineExceededError(None, None, f"The session cannot become ready. {reason}")
        return sess


class Scaffold:
    """What training needs beside the model. `finalize` takes what is missing from collections, or makes it."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
        local_init_feed_dict: Any = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, Scaffold | None):
            raise TypeError(f"Expected a Scaffold to copy from, not {copy_from_scaffold!r}.")
        self.init_op, self.init_feed_dict, self._init_fn = init_op, init_feed_dict, init_fn
        self.ready_op, self.ready_for_local_init_op = ready_op, ready_for_local_init_op
        self.local_init_op, self.local_init_feed_dict = local_init_op, local_init_feed_dict
        self.summary_op, self.saver = summary_op, saver
        if copy_from_scaffold is not None:
            vars(self).update({key: x for key, x in vars(copy_from_scaffold).items() if vars(self).get(key) is None})

    @property
    def init_fn(self) -> Any:
        return self._init_fn and (lambda sess: self._init_fn(self, sess))

    def finalize(self) -> Scaffold:
        """Also finalizes the default graph."""
        defaults: dict[str, Callable[[], Any]] = {
            "init_op": basics.global_variables_initializer,
            "ready_op": basics.report_uninitialized_variables,
            "ready_for_local_init_op": lambda: basics.report_uninitialized_variables(basics.global_variables()),
            "local_init_op": self.default_local_init_op,
            "summary_op": merge_all,
            "saver": lambda: Saver(sharded=True, allow_empty=True),
        }
        for name, make in defaults.items():
            if getattr(self, name) is None:
                setattr(self, name, self.get_or_default(name, GraphKeys.SAVERS if name == "saver" else name, make))
        if isinstance(self.saver, Saver):
            self.saver.build()
        get_default_graph().finalize()
        return self

    @staticmethod
    def get_or_default(arg_name: str, collection_key: str, default_constructor: Callable[[], Any]) -> Any:
        listed = basics.get_collection(collection_key)
        if len(listed) > 1:
            raise RuntimeError(f"The collection {collection_key!r} has several. Pass one as {arg_name}.")
        if listed:
            return listed[0]
        if (made := default_constructor()) is not None:
            basics.add_to_collection(collection_key, made)
        return made

    @staticmethod
    def default_local_init_op() -> Any:
        return group(basics.local_variables_initializer(), basics.tables_initializer())


class SessionCreator:
    def create_session(self) -> Session:
        raise NotImplementedError(f"{type(self).__name__} needs a `create_session` of its own.")


def _manager(scaffold: Scaffold) -> SessionManager:
    scaffold.finalize()
    checks = scaffold.ready_op, scaffold.ready_for_local_init_op
    return SessionManager(scaffold.local_init_op, *checks, local_init_feed_dict=scaffold.local_init_feed_dict)


class ChiefSessionCreator(SessionCreator):
    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._source = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        manager, parts = _manager(self._scaffold), self._scaffold
        options = {"config": self._config, "init_feed_dict": parts.init_feed_dict, "init_fn": parts.init_fn}
        return manager.prepare_session(self._master, parts.init_op, parts.saver, *self._source, **options)


class WorkerSessionCreator(SessionCreator):
    def __init__(
        self, scaffold: Scaffold | None = None, master: str = "", config: Any = None, max_wait_secs: float = 1800
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config

    def create_session(self) -> Session:
        return _manager(self._scaffold).wait_for_session(self._master, self._config)
